#include "operations/follow.h"

#include <math.h>

#include "history/partial.h"
#include "load/load.h"

/* How many versions in a row may be pruned or damaged before they are read. */
enum { MOST_TRIES = 32 };

/* ---- Waiting --------------------------------------------------------------------------------- */

/* Local. The version to take next, or NULL if there is none yet. That is the newest one if the
 * follower's own is not on the head's line, or if retention has pruned one since. */
static const struct version *choose(const struct catalog *catalog,
                                    const struct follow_request *request) {
    const struct version *newest = NULL;
    const struct version *next = NULL;
    bool skips = request->newest || request->after == 0;
    for (const struct version *v = catalog_head(catalog); v != NULL;
         v = catalog_parent(catalog, v)) {
        if (v->id == request->after) return skips ? newest : next;
        if (request->only_full && version_is_partial(catalog, v)) continue;
        if (version_has_data(catalog, v)) {
            next = v;
        } else {
            skips |= v->data[OWN_TIER] == DATA_PRUNED;
        }
        if (newest == NULL) newest = next;
        if (skips && newest != NULL) break;
    }
    return newest;
}

/* Local. Whether a directory that this rank leads may have a catalog that it has not read. This
 * costs one listing, and reads no file. */
static bool may_have_news(const struct tier *tier) {
    for (size_t i = 0; tier != NULL && i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        uint64_t generation = 0;
        cairn_error ignored;
        if (tier_leads(tier, site) &&
            (catalog_files_next_generation(site->volume, &generation, &ignored) != CAIRN_OK ||
             generation != site->next_generation)) {
            return true;
        }
    }
    return false;
}

/* A listing does not show everything, such as a new directory or an archive that has come back, so
 * the catalogs are read now and then without a reason. */
static cairn_status refresh_if_needed(cairn_store *store, cairn_error *error) {
    static const double longest_without = 5;
    uint64_t needed = seconds_monotonic() > store->followed_at + longest_without ||
                      tier_catalog(store->nodes)->head == 0 ||
                      tier_refusal(store->nodes)->status != CAIRN_OK ||
                      may_have_news(store->nodes) || may_have_news(archive_tier(store->archive));
    cairn_status status = group_sum(handle_group(store->handle), CAIRN_OK, &needed, error);
    if (status != CAIRN_OK || needed == 0) return status;
    status = store_refresh(store, error);
    store->followed_at = status == CAIRN_OK ? seconds_monotonic() : -(double)INFINITY;
    return status;
}

/* Leaves `version` NULL once any rank has passed its deadline. */
static cairn_status wait_for_next(cairn_store *store, const struct follow_request *request,
                                  double deadline, const struct version **version,
                                  cairn_error *error) {
    bool is_remote = volume_traits(volume_address(tier_home(store->nodes))).is_remote;
    double pause = is_remote ? 0.25 : 0.02;
    for (;;) {
        cairn_status status = refresh_if_needed(store, error);
        if (status != CAIRN_OK) return status;
        *version = choose(tier_catalog(store->nodes), request);
        if (*version != NULL) return CAIRN_OK;
        double left = deadline - seconds_monotonic();
        uint64_t late = left <= 0;
        status = group_sum(handle_group(store->handle), CAIRN_OK, &late, error);
        if (status != CAIRN_OK || late > 0) return status;
        sleep_seconds(fmin(pause, left));
    }
}

/* ---- Taking a version ------------------------------------------------------------------------ */

static cairn_status name_version(cairn_store *store, const struct version *version,
                                 cairn_report **report, cairn_error *error) {
    struct load load = {.committer = store->committer};
    cairn_status status = group_vote(handle_group(store->handle),
                                     load_begin_report(&load, store->nodes, version, error), error);
    load_end(&load, status, report, error);
    return status;
}

/* Local. After the version with that id has turned out to be partial and to lack a wanted name: the
 * full version to take before it, or NULL. If there is none, the request goes on from that id. */
static const struct version *pass_over(const struct catalog *catalog,
                                       struct follow_request *request, uint64_t id) {
    struct follow_request among_full = *request;
    among_full.only_full = true;
    const struct version *full = choose(catalog, &among_full);
    const struct version *partial = catalog_find(catalog, id);
    if (full != NULL && partial != NULL && full->number < partial->number) return full;
    request->after = id;
    return NULL;
}

/* Local. After the version with that id has failed to load: change the request so that it chooses
 * another, or return false if there is no other to try. */
static bool try_another(cairn_store *store, struct follow_request *request, uint64_t id,
                        const cairn_error *error) {
    if (error->status != CAIRN_NOT_FOUND && error->status != CAIRN_DAMAGED) return false;
    request->newest = true;
    const struct version *newest = choose(tier_catalog(store->nodes), request);
    if (newest != NULL && newest->id == id) return false;
    if (error->status == CAIRN_DAMAGED)
        handle_warn(store->handle, "skipped a version: %s", error->message);
    return true;
}

cairn_status follow(cairn_store *store, struct follow_request request, cairn_report **report,
                    cairn_error *error) {
    const struct update_memory *memory = handle_update_memory(store->handle);
    double deadline = seconds_monotonic() + request.timeout;
    request.load.update = request.load.peek = true;
    const struct version *version = NULL;
    bool has_passed_over = false;
    /* The buffers hold a mixture, so even the version that they had is worth loading. */
    if (request.state != NULL && memory->was_interrupted) request.after = 0;
    for (int tries = 1;;) {
        cairn_status status =
            version == NULL ? wait_for_next(store, &request, deadline, &version, error) : CAIRN_OK;
        if (status == CAIRN_OK && version == NULL) return CAIRN_OK;
        if (status == CAIRN_OK && request.state == NULL)
            return name_version(store, version, report, error);
        if (status == CAIRN_OK) {
            struct selector selector = {.kind = SELECT_ID, .number = version->id};
            status = load_selected(store->committer, store->archive, &selector, request.state,
                                   &request.load, report, error);
            if (status == CAIRN_OK) return status;
            if (error->cause == CAIRN_CAUSE_PARTIAL) {
                if (!has_passed_over)
                    handle_warn(store->handle, "passing over partial versions: %s", error->message);
                has_passed_over = true;
                version = pass_over(tier_catalog(store->nodes), &request, selector.number);
                continue;
            }
            version = NULL;
            if (tries++ < MOST_TRIES && try_another(store, &request, selector.number, error)) {
                if (memory->was_interrupted) request.after = 0;
                continue;
            }
        }
        error->buffers_changed |= memory->was_interrupted;
        return status;
    }
}
