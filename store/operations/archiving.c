#include "operations/archiving.h"

#include "history/retention.h"
#include "operations/edit.h"
#include "sites/leases.h"
#include "sites/pages.h"

/* Whether the directories' own catalog still holds a version for the archive. */
static bool has_version_due(const struct tier *nodes) {
    const struct catalog *base = tier_base(nodes);
    for (size_t i = 0; base != NULL && i < base->version_count; i++) {
        if (base->versions[i].data[OTHER_TIER] == DATA_DUE && version_is_whole(&base->versions[i]))
            return true;
    }
    return false;
}

static cairn_status apply_own_retention(cairn_store *store, struct change *change, void *context,
                                        cairn_error *error) {
    (void)context;
    struct catalog *next = &change->next;
    if (saver_last_id(store->saver) == 0 || catalog_head(next)->id != saver_last_id(store->saver))
        return CAIRN_OK;
    cairn_status status = retention_apply(&next->retention[OWN_TIER], next, error);
    return group_vote(handle_group(store->handle), status, error);
}

/* What the last save left undone, because the archive was not ready. Only a broken group fails it:
 * the next save does the same. */
static cairn_status record_archived(cairn_store *store, cairn_error *error) {
    struct change change = {.kind = CHANGE_EDIT, .may_pass = true};
    cairn_status status = edit_run(store, &change, apply_own_retention, NULL, error);
    if (status == CAIRN_OK) status = archive_wait(store->archive, error);
    return group_is_broken(handle_group(store->handle)) ? status : CAIRN_OK;
}

cairn_status archiving_wait(cairn_store *store, cairn_error *error) {
    if (!archive_is_pending(store->archive)) return CAIRN_OK;
    cairn_status status = archive_wait(store->archive, error);
    return status == CAIRN_OK && has_version_due(store->nodes) ? record_archived(store, error)
                                                               : status;
}

/* The ids of the newest versions to copy, which are those that a job is likely to prune. */
enum { MOST_HELD = 16 };
struct held_versions {
    uint64_t ids[MOST_HELD];
    size_t count;
};

static cairn_status hold_newest(struct tier *nodes, const struct version *only,
                                struct held_versions *held, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(nodes);
    for (size_t i = catalog->version_count; i-- > 0 && held->count < MOST_HELD;) {
        const struct version *version = &catalog->versions[i];
        if (!archive_copy_takes(catalog, only, version)) continue;
        cairn_status status = leases_hold(nodes, version, error);
        if (status != CAIRN_OK) return status;
        held->ids[held->count++] = version->id;
    }
    return CAIRN_OK;
}

static cairn_status copy_once(cairn_store *store, const struct selector *selector,
                              const char *address, cairn_error *error) {
    struct selector latest = {.kind = SELECT_LATEST};
    const struct version *version = NULL;
    struct held_versions held = {0};
    cairn_status status =
        tier_select(store->nodes, tier_catalog(store->nodes), selector != NULL ? selector : &latest,
                    selector != NULL, &version, error);
    const struct version *only = selector != NULL ? version : NULL;
    if (status == CAIRN_OK && only != NULL) status = require_on_nodes(only, error);
    if (status == CAIRN_OK) status = hold_newest(store->nodes, only, &held, error);
    if (status == CAIRN_OK) status = archive_copy(store->committer, only, address, error);
    for (size_t i = 0; i < held.count; i++) leases_release(store->nodes, held.ids[i]);
    return status;
}

/* What looks like damage may be pruning, if a writer has committed meanwhile. */
static cairn_status copy_until_settled(cairn_store *store, const struct selector *selector,
                                       const char *address, cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    for (int restarts = 0; status == CAIRN_OK; restarts++) {
        uint64_t generation = tier_catalog(store->nodes)->generation;
        status = copy_once(store, selector, address, error);
        if (status != CAIRN_DAMAGED || restarts == MOST_RESTARTS) return status;
        cairn_error damage = *error;
        status = store_refresh(store, error);
        if (status == CAIRN_OK && tier_catalog(store->nodes)->generation == generation) {
            *error = damage;
            return CAIRN_DAMAGED;
        }
    }
    return status;
}

cairn_status archiving_copy(cairn_store *store, const struct selector *selector,
                            const char *address, cairn_error *error) {
    cairn_status status = copy_until_settled(store, selector, address, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot archive: ");
    return status;
}
