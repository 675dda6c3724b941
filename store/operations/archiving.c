#include "operations/archiving.h"

#include "history/retention.h"
#include "operations/edit.h"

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

cairn_status archiving_copy(cairn_store *store, const struct selector *selector,
                            const char *address, cairn_error *error) {
    struct selector latest = {.kind = SELECT_LATEST};
    const struct version *version = NULL;
    cairn_status status = store_refresh(store, error);
    if (status == CAIRN_OK) {
        status = selector_resolve(selector != NULL ? selector : &latest, tier_catalog(store->nodes),
                                  selector != NULL, &version, error);
    }
    if (status == CAIRN_OK && selector != NULL) status = require_on_nodes(version, error);
    if (status == CAIRN_OK)
        status = archive_copy(store->committer, selector != NULL ? version : NULL, address, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot archive: ");
    return status;
}
