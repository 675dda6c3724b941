#include "operations/prune.h"

#include "base/result.h"
#include "history/retention.h"
#include "operations/edit.h"
#include "operations/results.h"
#include "redundancy/verify.h"

/* Local. */
static cairn_verdicts *list_verdicts(const struct catalog *catalog,
                                     const cairn_retention *retention) {
    cairn_verdicts *verdicts = result_new(sizeof *verdicts);
    if (verdicts == NULL) return NULL;
    struct arena *arena = result_arena(verdicts);
    const enum retention_reason *reasons = retention_decide(retention, catalog, arena);
    const bool *line = catalog_line(catalog, arena);
    const cairn_verdict **items = arena_new(arena, const cairn_verdict *, catalog->version_count);
    for (size_t number = catalog->version_count; number > 0 && !arena->failed; number--) {
        const struct version *version = &catalog->versions[number - 1];
        if (!version_is_kept(version)) continue;
        cairn_verdict verdict = {describe_version(arena, catalog, line, version),
                                 retention_keeps(reasons[number]),
                                 retention_reason_text(reasons[number])};
        items[verdicts->count++] = arena_copy(arena, &verdict, sizeof verdict);
    }
    verdicts->items = items;
    return verdicts;
}

static bool drops_any(const cairn_verdicts *verdicts) {
    bool drops = false;
    for (size_t i = 0; i < verdicts->count; i++) drops |= !verdicts->items[i]->kept;
    return drops;
}

/* Local. A mistyped metric would delete the very versions that were to be kept. */
static cairn_status check_metric(const struct catalog *catalog, const cairn_retention *retention,
                                 const cairn_verdicts *verdicts, cairn_error *error) {
    if (!drops_any(verdicts) || !retention_lacks_metric(retention, catalog)) return CAIRN_OK;
    struct selector best;
    const struct version *none = NULL;
    cairn_status status = selector_parse(retention->best_metric, &best, error);
    return status == CAIRN_OK ? selector_resolve(&best, catalog, true, &none, error) : status;
}

/* A load falls back to older versions, so none is deleted before the newest has been read. */
static cairn_status check_every_byte(cairn_store *store, const struct catalog *next,
                                     cairn_error *error) {
    const struct version *newest = catalog_newest_whole(next);
    if (newest == NULL) return CAIRN_OK;
    struct inventory damaged = {0};
    cairn_health *health = NULL;
    cairn_status status = verify_files(store->nodes, next, newest, &damaged, &health, error);
    for (size_t i = 0; status == CAIRN_OK && i < health->count; i++) {
        if (health->items[i]->kind != CAIRN_FAULT_LOST) continue;
        status = fail(error, CAIRN_DAMAGED, "it is damaged (%s)", health->items[0]->message);
        explain_broken_head(newest, error);
    }
    result_free(health);
    inventory_free(&damaged);
    return status;
}

static cairn_status decide(cairn_store *store, const struct catalog *catalog,
                           const cairn_retention *retention, cairn_verdicts **verdicts,
                           cairn_error *error) {
    *verdicts = list_verdicts(catalog, retention);
    cairn_status status = result_status(*verdicts, error);
    if (status == CAIRN_OK) status = check_metric(catalog, retention, *verdicts, error);
    return keep_failure(status, group_vote(handle_group(store->handle), status, error));
}

static cairn_status prune_now(cairn_store *store, const cairn_prune_options *options,
                              cairn_verdicts **verdicts, cairn_error *error) {
    struct change change;
    struct catalog *next = &change.next;
    const cairn_retention *retention =
        options->retention != NULL ? options->retention : &next->retention[OWN_TIER];
    /* Remembering a policy needs no version yet. */
    cairn_status status =
        edit_begin(store, options->remember ? CHANGE_CONFIGURE : CHANGE_EDIT, &change, error);
    if (status == CAIRN_OK) status = decide(store, next, retention, verdicts, error);
    if (status == CAIRN_OK && drops_any(*verdicts)) status = check_every_byte(store, next, error);
    if (status == CAIRN_OK) {
        if (options->remember) catalog_set_retention(next, OWN_TIER, retention);
        status =
            group_vote(handle_group(store->handle), retention_apply(retention, next, error), error);
    }
    return edit_end(store, &change, status, error);
}

static cairn_status dry_run(cairn_store *store, const cairn_prune_options *options,
                            cairn_verdicts **verdicts, cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    if (status != CAIRN_OK) return status;
    const struct catalog *catalog = tier_catalog(store->nodes);
    const cairn_retention *retention =
        options->retention != NULL ? options->retention : handle_retention(store->handle, catalog);
    return decide(store, catalog, retention, verdicts, error);
}

cairn_status prune(cairn_store *store, const cairn_prune_options *options,
                   cairn_verdicts **verdicts, cairn_error *error) {
    cairn_verdicts *result = NULL;
    cairn_status status = (options->dry_run ? dry_run : prune_now)(store, options, &result, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot prune: ");
    *verdicts = result_if(status, result);
    return status;
}
