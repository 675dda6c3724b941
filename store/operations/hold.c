#include "operations/hold.h"

#include "base/result.h"
#include "load/fallback.h"
#include "operations/results.h"
#include "sites/leases.h"
#include "sites/pages.h"

/* A hold comes too late only if a whole commit falls between two reads of the catalog. */
enum { MOST_ATTEMPTS = 100 };

/* Leaves `version` NULL if it was pruned or thinned before the hold could be seen. */
static cairn_status try_hold(cairn_store *store, const struct version **version,
                             cairn_error *error) {
    uint64_t id = (*version)->id;
    struct tier *archive = archive_tier(store->archive);
    bool in_archive = archive != NULL && !version_is_whole(*version) &&
                      version_is_in_archive(tier_catalog(store->nodes), *version);
    int tier = in_archive ? OTHER_TIER : OWN_TIER;
    bool was_thinned = (*version)->thinned[tier];
    cairn_status status = leases_hold(in_archive ? archive : store->nodes, *version, error);
    if (status != CAIRN_OK) return status;
    status = store_refresh(store, error);
    *version = catalog_find(tier_catalog(store->nodes), id);
    if (*version != NULL &&
        ((*version)->data[tier] == DATA_PRUNED || (*version)->thinned[tier] != was_thinned))
        *version = NULL;
    if (status != CAIRN_OK || *version == NULL) hold_release(store, id);
    return status;
}

/* The version has been pruned, as `error` says, but this handle may hold it already. */
static cairn_status hold_again(cairn_store *store, const struct selector *selector,
                               const struct version **version, cairn_error *error) {
    struct tier *tier = tier_holding(store->nodes, store->archive, selector);
    if (tier == NULL) return CAIRN_NOT_FOUND;
    cairn_status status = leases_hold(tier, leases_held(tier, selector->number), error);
    *version = leases_held(tier, selector->number);
    return status;
}

cairn_status hold_selected(cairn_store *store, const struct selector *selector,
                           const struct version **version, cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    for (int attempt = 0; attempt < MOST_ATTEMPTS && status == CAIRN_OK; attempt++) {
        status =
            tier_select(store->nodes, tier_catalog(store->nodes), selector, true, version, error);
        if (status == CAIRN_NOT_FOUND) return hold_again(store, selector, version, error);
        if (status == CAIRN_EMPTY) return explain_empty_nodes(store->archive, error);
        if (status == CAIRN_OK) status = try_hold(store, version, error);
        if (status == CAIRN_OK && *version != NULL) return CAIRN_OK;
    }
    return status != CAIRN_OK ? status : fail_outrun(error);
}

cairn_status hold_and_describe(cairn_store *store, const struct selector *selector,
                               cairn_version_info **info, cairn_error *error) {
    const struct version *version = NULL;
    cairn_status status = hold_selected(store, selector, &version, error);
    if (status != CAIRN_OK) return status;
    status = describe_one_version(store, version, info, error);
    status = group_vote(handle_group(store->handle), status, error);
    if (status != CAIRN_OK) hold_release(store, version->id);
    *info = result_if(status, *info);
    return status;
}

void hold_release(cairn_store *store, uint64_t version_id) {
    struct selector selector = {.kind = SELECT_ID, .number = version_id};
    struct tier *tier = tier_holding(store->nodes, store->archive, &selector);
    if (tier != NULL) leases_release(tier, version_id);
}
