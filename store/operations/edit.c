#include "operations/edit.h"

#include <inttypes.h>

#include "base/result.h"
#include "history/retention.h"
#include "load/load.h"
#include "operations/background_save.h"
#include "operations/results.h"
#include "redundancy/verify.h"
#include "sites/inventory_gather.h"

static bool drops_data(const struct catalog *now, const struct catalog *next) {
    for (size_t i = 0; i < now->version_count; i++) {
        if (now->versions[i].has_data && !next->versions[i].has_data) return true;
    }
    return false;
}

static cairn_status check_every_byte(cairn_store *store, const struct version *head,
                                     cairn_error *error) {
    struct inventory damaged = {0};
    cairn_health *health = NULL;
    cairn_status status =
        verify_files(store->nodes, tier_catalog(store->nodes), head, &damaged, &health, error);
    for (size_t i = 0; status == CAIRN_OK && i < health->count; i++) {
        if (health->items[i]->kind != CAIRN_FAULT_LOST) continue;
        status = fail(error, CAIRN_DAMAGED, "it is damaged (%s)", health->items[0]->message);
    }
    result_free(health);
    inventory_free(&damaged);
    return status;
}

/* Commit and end an edit whose status so far is agreed. No edit leaves an incomplete head, and
 * none deletes the versions that a load falls back to before it has read the head. */
static cairn_status conclude(cairn_store *store, struct change *change, cairn_status status,
                             cairn_error *error) {
    const struct version *head =
        status == CAIRN_OK ? catalog_version(tier_catalog(store->nodes), change->next.head) : NULL;
    if (head != NULL) status = check_complete(store->nodes, head, error);
    if (head != NULL && status == CAIRN_OK &&
        drops_data(tier_catalog(store->nodes), &change->next)) {
        status = check_every_byte(store, head, error);
    }
    if (head != NULL && status == CAIRN_DAMAGED) {
        error_prefix(error, "the head would be %s, but ", version_text(head).text);
        error_append(error, "; repair it, or roll back to a complete version");
    }
    if (status == CAIRN_OK) status = change_commit(change, status, error);
    change_end(change);
    return status;
}

static cairn_status begin_at(cairn_store *store, struct change *change,
                             const struct selector *selector, bool needs_data,
                             const struct version **version, cairn_error *error) {
    *change = (struct change){.kind = CHANGE_EDIT};
    cairn_status status = change_begin(store->committer, change, error);
    if (status != CAIRN_OK) return status;
    return selector_resolve(selector, tier_catalog(store->nodes), needs_data, version, error);
}

cairn_status edit_rollback(cairn_store *store, const struct selector *selector, cairn_state *state,
                           const cairn_load_options *options, cairn_report **report,
                           cairn_error *error) {
    struct change change = {0};
    struct load load = {.committer = store->committer};
    const struct version *version = NULL;
    cairn_status status =
        state != NULL ? load_begin(&load, store->committer, state, options, error) : CAIRN_OK;
    if (status == CAIRN_OK) status = begin_at(store, &change, selector, true, &version, error);
    if (status == CAIRN_OK) {
        catalog_move_head(&change.next, version->number);
        status = state != NULL
                     ? load_version(&load, store->nodes, version, error)
                     : group_vote(handle_group(store->handle),
                                  load_begin_report(&load, store->nodes, version, error), error);
    }
    status = conclude(store, &change, status, error);
    if (status == CAIRN_OK)
        committer_continue_from(store->committer, catalog_head(tier_catalog(store->nodes)));
    if (status != CAIRN_OK) error_prefix(error, "cannot roll back: ");
    load_end(&load, status, report, error);
    if (status == CAIRN_OK) background_save_archive_head(store);
    return status;
}

cairn_status edit_tag(cairn_store *store, const struct selector *selector, const char *name,
                      bool move, cairn_error *error) {
    struct change change;
    const struct version *version = NULL;
    cairn_status status = begin_at(store, &change, selector, true, &version, error);
    const struct tag *tag =
        status == CAIRN_OK ? catalog_tag(tier_catalog(store->nodes), name) : NULL;
    if (tag != NULL && tag->version != version->number && !move) {
        status = fail(error, CAIRN_CONFLICT,
                      "@%" PRIu64 " already has the tag \"%s\"; ask to move it (--move)",
                      tag->version, name);
    }
    if (status == CAIRN_OK) catalog_set_tag(&change.next, name, version->number);
    return conclude(store, &change, status, error);
}

cairn_status edit_untag(cairn_store *store, const char *name, cairn_error *error) {
    struct change change;
    struct selector selector = {.kind = SELECT_TAG, .name = name};
    const struct version *version = NULL;
    cairn_status status = begin_at(store, &change, &selector, false, &version, error);
    if (status == CAIRN_OK) catalog_remove_tag(&change.next, catalog_tag(&change.next, name));
    return conclude(store, &change, status, error);
}

cairn_status edit_note(cairn_store *store, const struct selector *selector, const char *note,
                       cairn_error *error) {
    struct change change;
    const struct version *version = NULL;
    cairn_status status = begin_at(store, &change, selector, false, &version, error);
    if (status == CAIRN_OK) {
        change.next.versions[version->number - 1].note = arena_string(&change.next.arena, note);
    }
    return conclude(store, &change, status, error);
}

/* A store that is configured before it resumes from its archive must still have the archive's id.
 */
static cairn_status begin(cairn_store *store, struct change *change, cairn_error *error) {
    if (change->kind == CHANGE_CONFIGURE && store->archive != NULL &&
        tier_catalog(store->nodes)->generation == 0) {
        cairn_status status = tier_refresh(store->archive, error);
        if (status != CAIRN_OK) return status;
        change->store = tier_catalog(store->archive)->store;
    }
    return change_begin(store->committer, change, error);
}

cairn_status edit_rules(cairn_store *store, const char *rules, cairn_error *error) {
    struct change change = {.kind = CHANGE_CONFIGURE};
    cairn_status status = begin(store, &change, error);
    if (status == CAIRN_OK) change.next.rules = arena_string(&change.next.arena, rules);
    return conclude(store, &change, status, error);
}

/* Local. */
static cairn_verdicts *judge(const struct catalog *catalog, const cairn_retention *retention) {
    cairn_verdicts *verdicts = result_new(sizeof *verdicts);
    if (verdicts == NULL) return NULL;
    struct arena *arena = result_arena(verdicts);
    const enum retention_reason *reasons = retention_decide(retention, catalog, arena);
    const bool *line = catalog_line(catalog, arena);
    const cairn_verdict **items = arena_new(arena, const cairn_verdict *, catalog->version_count);
    for (size_t number = catalog->version_count; number > 0 && !arena->failed; number--) {
        const struct version *version = &catalog->versions[number - 1];
        if (!version->has_data) continue;
        cairn_verdict verdict = {describe_version(arena, catalog, line, version),
                                 retention_keeps(reasons[number]),
                                 retention_reason_text(reasons[number])};
        items[verdicts->count++] = arena_copy(arena, &verdict, sizeof verdict);
    }
    verdicts->items = items;
    return verdicts;
}

/* Local. A mistyped metric would delete the very versions that were to be kept. */
static cairn_status check_metric(const struct catalog *catalog, const cairn_retention *retention,
                                 const cairn_verdicts *verdicts, cairn_error *error) {
    bool drops = false;
    for (size_t i = 0; i < verdicts->count; i++) drops |= !verdicts->items[i]->kept;
    if (!drops || !retention_lacks_metric(retention, catalog)) return CAIRN_OK;
    struct selector best;
    const struct version *none = NULL;
    cairn_status status = selector_parse(retention->best_metric, &best, error);
    return status == CAIRN_OK ? selector_resolve(&best, catalog, true, &none, error) : status;
}

cairn_status edit_prune(cairn_store *store, const cairn_prune_options *options,
                        cairn_verdicts **verdicts, cairn_error *error) {
    /* Remembering a policy needs no version yet. */
    struct change change = {.kind = options->remember ? CHANGE_CONFIGURE : CHANGE_EDIT};
    cairn_verdicts *result = NULL;
    cairn_status status =
        options->dry_run ? tier_refresh(store->nodes, error) : begin(store, &change, error);
    if (status == CAIRN_OK) {
        const cairn_retention *retention =
            options->retention != NULL
                ? options->retention
                : handle_retention(store->handle, tier_catalog(store->nodes));
        result = judge(tier_catalog(store->nodes), retention);
        status = result_status(result, error);
        if (status == CAIRN_OK)
            status = check_metric(tier_catalog(store->nodes), retention, result, error);
        if (status == CAIRN_OK && !options->dry_run) {
            if (options->remember) catalog_set_retention(&change.next, retention);
            status = retention_apply(retention, &change.next, error);
        }
        status = group_vote(handle_group(store->handle), status, error);
    }
    if (!options->dry_run) status = conclude(store, &change, status, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot prune: ");
    *verdicts = result_if(status, result);
    return status;
}
