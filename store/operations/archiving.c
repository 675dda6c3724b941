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

/* What the last save left undone, because the archive was not ready. Only a broken group fails it:
 * the next save does the same. */
static cairn_status record_archived(cairn_store *store, cairn_error *error) {
    struct change change;
    cairn_status status = edit_begin(store, CHANGE_EDIT, &change, error);
    if (status == CAIRN_OK && saver_last_id(store->saver) != 0 &&
        catalog_head(&change.next)->id == saver_last_id(store->saver)) {
        status = retention_apply(&change.next.retention[OWN_TIER], &change.next, error);
        status = group_vote(handle_group(store->handle), status, error);
    }
    status = edit_end(store, &change, status, error);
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
