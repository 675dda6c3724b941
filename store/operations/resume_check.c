#include "operations/resume_check.h"

#include "base/result.h"
#include "history/partial.h"
#include "operations/edit.h"
#include "redundancy/verify.h"
#include "sites/leases.h"

/* CAIRN_DAMAGED unless the version has a sound copy. The caller holds it. */
static cairn_status check_every_byte(cairn_store *store, const struct catalog *catalog,
                                     const struct version *version, cairn_error *error) {
    struct inventory damaged = {0};
    cairn_health *health = NULL;
    cairn_status status = verify_files(store->nodes, catalog, version, &damaged, &health, error);
    for (size_t i = 0; status == CAIRN_OK && i < health->count; i++) {
        if (health->items[i]->kind != CAIRN_FAULT_LOST) continue;
        status = fail(error, CAIRN_DAMAGED, "it is damaged (%s)", health->items[0]->message);
        if (version == catalog_newest_whole(catalog)) {
            explain_broken_head(version, error);
        } else {
            error_prefix(error, "a resume would load %s, but ", version_text(version).text);
        }
    }
    result_free(health);
    inventory_free(&damaged);
    return status;
}

cairn_status resume_check(cairn_store *store, struct change *change, cairn_error *error) {
    const struct catalog *next = &change->next;
    const struct version *newest = catalog_newest_whole(next);
    if (newest == NULL) return CAIRN_OK;
    const struct version *full = catalog_full_here(next, newest);
    const struct version *versions[] = {newest, full};
    size_t count = full != NULL && full != newest ? 2 : 1;
    size_t held = 0;
    cairn_status status = CAIRN_OK;
    while (held < count && (status = leases_hold(store->nodes, versions[held], error)) == CAIRN_OK)
        held++;
    change_release_locks(change);
    for (size_t i = 0; i < held; i++) {
        if (status == CAIRN_OK) status = check_every_byte(store, next, versions[i], error);
        leases_release(store->nodes, versions[i]->id);
    }
    return status;
}
