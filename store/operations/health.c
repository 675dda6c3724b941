#include "operations/health.h"

#include "base/result.h"
#include "redundancy/verify.h"
#include "sites/refresh.h"

enum { MOST_RESTARTS = 3 };

static cairn_status summarise(const cairn_health *health, cairn_error *error) {
    if (health->count == 0) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%zu %s %s", health->count,
                health->count == 1 ? "fault:" : "faults; the first:", health->items[0]->message);
}

static cairn_status verify_once(cairn_store *store, const struct selector *selector,
                                cairn_health **health, cairn_error *error) {
    const struct version *only = NULL;
    cairn_status status = CAIRN_OK;
    if (!catalog_has_store(tier_catalog(store->nodes)))
        return fail(error, CAIRN_EMPTY, "no version has been saved");
    if (selector != NULL)
        status = selector_resolve(selector, tier_catalog(store->nodes), true, &only, error);
    if (only != NULL && status == CAIRN_OK) status = require_on_nodes(only, error);
    struct inventory damaged = {0};
    if (status == CAIRN_OK)
        status =
            verify_files(store->nodes, tier_catalog(store->nodes), only, &damaged, health, error);
    inventory_free(&damaged);
    return status;
}

/* With no lock, a file that a writer has just collected looks like one that is lost. Only a fault
 * of a version that has lost its data meanwhile is suspect. */
static bool is_stale(const cairn_health *health, const struct catalog *catalog, uint64_t examined) {
    for (size_t i = 0; catalog->generation != examined && i < health->count; i++) {
        const struct version *version = catalog_version(catalog, health->items[i]->version);
        if (version == NULL || !version_is_kept(version)) return true;
    }
    return false;
}

cairn_status health_verify(cairn_store *store, const struct selector *selector,
                           cairn_health **health, cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    for (int restarts = 0; status == CAIRN_OK && restarts <= MOST_RESTARTS; restarts++) {
        uint64_t examined = tier_catalog(store->nodes)->generation;
        status = verify_once(store, selector, health, error);
        if (status == CAIRN_OK && (*health)->count > 0) status = tier_refresh(store->nodes, error);
        if (status == CAIRN_OK && !is_stale(*health, tier_catalog(store->nodes), examined)) {
            if ((*health)->count > 0) tier_note_damage(store->nodes, true);
            return summarise(*health, error);
        }
        result_free(*health);
        *health = NULL;
    }
    if (status != CAIRN_OK) return status;
    return fail(error, CAIRN_CONFLICT,
                "versions are pruned faster than they can be verified; tag one, and verify that");
}

/* Sets `restored`, and leaves in `health` what was found before. */
static cairn_status repair_files(cairn_store *store, struct change *change, uint64_t *restored,
                                 cairn_health **health, cairn_error *error) {
    struct inventory damaged = {0};
    cairn_status status = verify_files(store->nodes, &change->next, NULL, &damaged, health, error);
    if (status == CAIRN_OK) {
        status = change_restore(change, &damaged, restored, error);
    }
    inventory_free(&damaged);
    for (size_t i = 0; i < tier_site_count(store->nodes); i++) {
        for (size_t slot = 0; slot < CATALOG_SLOTS; slot++)
            *restored += tier_site(store->nodes, i)->slots[slot].state == SLOT_DAMAGED;
    }

    return status == CAIRN_OK ? change_commit(change, status, error) : status;
}

cairn_status health_repair(cairn_store *store, const char *keep, cairn_health **health,
                           cairn_error *error) {
    struct change change = {.kind = CHANGE_REPAIR, .keep = keep};
    uint64_t restored = 0;
    cairn_status status = archive_poll(store->archive, error);
    if (status == CAIRN_OK) status = change_begin(store->committer, &change, error);
    if (status == CAIRN_OK) status = repair_files(store, &change, &restored, health, error);
    if (status == CAIRN_OK && (*health)->count > 0) {
        result_free(*health);
        *health = NULL;
        status = verify_once(store, NULL, health, error);
    }
    change_end(&change);
    if (status == CAIRN_OK) status = archive_send(store->archive, error);
    *health = result_if(status, *health);
    if (status != CAIRN_OK) {
        error_prefix(error, "cannot repair: ");
        return status;
    }
    (*health)->restored = restored;
    return summarise(*health, error);
}
