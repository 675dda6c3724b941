#include "operations/health.h"

#include "base/result.h"
#include "redundancy/verify.h"
#include "sites/leases.h"
#include "sites/pages.h"
#include "sites/refresh.h"

static cairn_status summarise(const cairn_health *health, cairn_error *error) {
    if (health->count == 0) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%zu %s %s", health->count,
                health->count == 1 ? "fault:" : "faults; the first:", health->items[0]->message);
}

/* The version that matters most is held, so that a job cannot prune all that there is to verify. */
static cairn_status verify_once(cairn_store *store, const struct selector *selector,
                                cairn_health **health, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(store->nodes);
    const struct version *only = NULL;
    cairn_status status = CAIRN_OK;
    if (!catalog_has_store(catalog)) return fail(error, CAIRN_EMPTY, "no version has been saved");
    if (selector != NULL) status = tier_select(store->nodes, catalog, selector, true, &only, error);
    if (only != NULL && status == CAIRN_OK) status = require_on_nodes(only, error);
    const struct version *held = only != NULL ? only : catalog_newest_whole(catalog);
    if (held != NULL && status == CAIRN_OK) status = leases_hold(store->nodes, held, error);
    if (status != CAIRN_OK) return status;
    struct inventory damaged = {0};
    status = verify_files(store->nodes, catalog, only, &damaged, health, error);
    if (held != NULL) leases_release(store->nodes, held->id);
    inventory_free(&damaged);
    return status;
}

/* A fault is stale if its file may have been deleted on purpose since the catalog `before`: it is a
 * catalog's, or that of a version which has been pruned or thinned. */
static bool is_stale(const cairn_fault *fault, const struct catalog *before,
                     const struct catalog *now) {
    if (now->generation == before->generation) return false;
    const struct version *then = catalog_version(before, fault->version);
    if (then == NULL && fault->version != 0) return false; /* A page's. */
    const struct version *version = then != NULL ? catalog_find(now, then->id) : NULL;
    return version == NULL || (version_is_kept(then) && !version_is_kept(version)) ||
           (version->thinned[OWN_TIER] && !then->thinned[OWN_TIER]);
}

/* Local. Versions with stale faults do not count as verified. Returns whether there were any. */
static bool remove_stale(cairn_health *health, const struct catalog *before,
                         const struct catalog *now) {
    const cairn_fault **items = (const cairn_fault **)health->items;
    uint64_t versions = health->versions;
    uint64_t last_lost = 0;
    size_t count = 0;
    for (size_t i = 0; i < health->count; i++) {
        const cairn_fault *fault = items[i];
        if (!is_stale(fault, before, now)) {
            items[count++] = fault;
        } else if (fault->kind != CAIRN_FAULT_DAMAGED && fault->version != last_lost) {
            last_lost = fault->version;
            health->versions--;
        }
    }
    health->count = count;
    return health->versions < versions;
}

/* With no lock, a file that a writer has just deleted looks like one that is lost. So after a fault
 * the catalog is read again. Sets `is_outrun` if no version was left to vouch for. */
static cairn_status rule_out_pruning(struct tier *tier, cairn_health *health, bool *is_outrun,
                                     cairn_error *error) {
    struct catalog before = {0};
    catalog_copy(&before, tier_catalog(tier));
    cairn_status status =
        group_vote(tier_group(tier), before.arena.failed ? fail_memory(error) : CAIRN_OK, error);
    if (status == CAIRN_OK) status = tier_refresh(tier, error);
    if (status == CAIRN_OK)
        *is_outrun = remove_stale(health, &before, tier_catalog(tier)) && health->versions == 0;
    catalog_clear(&before);
    return status;
}

static cairn_status verify_until_settled(cairn_store *store, const struct selector *selector,
                                         cairn_health **health, cairn_error *error) {
    for (int restarts = 0; restarts <= MOST_RESTARTS; restarts++) {
        bool is_outrun = false;
        cairn_status status = verify_once(store, selector, health, error);
        if (status == CAIRN_OK && (*health)->count > 0)
            status = rule_out_pruning(store->nodes, *health, &is_outrun, error);
        if (status == CAIRN_OK && !is_outrun) return CAIRN_OK;
        result_free(*health);
        *health = NULL;
        if (status != CAIRN_OK) return status;
    }
    return fail_outrun(error);
}

cairn_status health_verify(cairn_store *store, const struct selector *selector,
                           cairn_health **health, cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    if (status == CAIRN_OK) status = verify_until_settled(store, selector, health, error);
    if (status != CAIRN_OK) return status;
    if ((*health)->count > 0) tier_note_damage(store->nodes, true);
    return summarise(*health, error);
}

/* Adds to `restored`, and leaves in `health` what was found before. */
static cairn_status repair_files(cairn_store *store, struct change *change, uint64_t *restored,
                                 cairn_health **health, cairn_error *error) {
    struct inventory damaged = {0};
    cairn_status status = verify_files(store->nodes, &change->next, NULL, &damaged, health, error);
    if (status == CAIRN_OK) {
        uint64_t copied = 0;
        status = change_restore(change, &damaged, &copied, error);
        *restored += copied;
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
    struct change change = {.kind = CHANGE_REPAIR, .keep = keep, .ignores_head = true};
    uint64_t restored = 0;
    cairn_status status = archive_poll(store->archive, error);
    if (status == CAIRN_OK) status = change_begin(store->committer, &change, error);
    while (status == CAIRN_OK) {
        result_free(*health);
        *health = NULL;
        status = repair_files(store, &change, &restored, health, error);
        if (!change_repeat(&change, &status, error)) break;
    }
    change_end(&change);
    if (status == CAIRN_OK && (*health)->count > 0) {
        result_free(*health);
        *health = NULL;
        status = verify_until_settled(store, NULL, health, error);
    }
    if (status == CAIRN_OK) status = archive_send(store->archive, error);
    *health = result_if(status, *health);
    if (status != CAIRN_OK) {
        error_prefix(error, "cannot repair: ");
        return status;
    }
    (*health)->restored = restored;
    return summarise(*health, error);
}
