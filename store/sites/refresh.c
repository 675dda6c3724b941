#include "sites/refresh.h"

#include "sites/aliases.h"
#include "sites/catalog_choice.h"
#include "sites/catalog_discovery.h"
#include "sites/site_discovery.h"
#include "sites/tier_private.h"

static void forget_sites(struct tier *tier) {
    arena_free(&tier->arena);
    tier->site_count = 0;
}

cairn_status tier_refresh(struct tier *tier, cairn_error *error) {
    forget_sites(tier);
    cairn_status status = sites_find(tier, error);
    if (status == CAIRN_OK) status = catalogs_discover(tier, &(struct lock_request){0}, error);
    if (status == CAIRN_OK) aliases_rule_out(tier);
    return status;
}

static void choose_volumes(struct tier *tier, bool only_listed) {
    for (size_t i = 0; i < tier->volume_count; i++) {
        struct local_volume *local = &tier->volumes[i];
        const struct site *site =
            only_listed && local->site != NO_SITE ? &tier->sites[local->site] : NULL;
        local->left_out =
            only_listed && (site == NULL || !catalog_lists(tier_catalog(tier), site->id));
        if (local->left_out && (site == NULL || !site->is_repeat)) {
            handle_warn(tier->handle,
                        "%s is not one of the store's directories, and was left alone",
                        volume_address(local->volume));
        }
    }
}

cairn_status tier_lock(struct tier *tier, const struct lock_request *request, cairn_error *error) {
    choose_volumes(tier, request->only_listed);
    forget_sites(tier);
    cairn_status status = sites_lock(tier, request, error);
    return status == CAIRN_OK ? catalogs_discover(tier, request, error) : status;
}

cairn_status tier_reread(struct tier *tier, cairn_error *error) {
    return catalogs_discover(tier, &(struct lock_request){0}, error);
}

void tier_unlock(struct tier *tier) {
    sites_unlock(tier);
}

cairn_status tier_begin_store(struct tier *tier, struct hash store, cairn_error *error) {
    struct belief belief = {.candidates = calloc(1, sizeof *belief.candidates)};
    struct catalog *empty =
        belief.candidates != NULL ? &belief.candidates[belief.count++].catalog : NULL;
    if (empty != NULL) {
        empty->store = store;
        lineage_advance(empty, tier_derive_id(tier, "first catalog", 0).low, 0);
    }
    cairn_status status = empty == NULL || empty->arena.failed
                              ? fail_memory(error)
                              : catalog_choose(tier, &belief, false, error);
    status = group_vote(tier_group(tier), status, error);
    belief_clear(status == CAIRN_OK ? &tier->belief : &belief);
    if (status != CAIRN_OK) return status;
    tier->belief = belief;
    for (size_t i = 0; i < tier->site_count; i++) {
        tier->sites[i].has_catalog = tier->sites[i].is_current = false;
    }
    return CAIRN_OK;
}
