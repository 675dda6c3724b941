#include "operations/prune.h"

#include "base/result.h"
#include "history/retention.h"
#include "operations/edit.h"
#include "operations/held_bases.h"
#include "operations/results.h"
#include "operations/resume_check.h"

static bool loses_data(const cairn_verdict *verdict) {
    return !verdict->kept || verdict->thins;
}

static bool was_to_go(const cairn_verdicts *verdicts, const struct version *version) {
    struct id_text id = id_text(version->id);
    for (size_t i = 0; i < verdicts->count; i++) {
        const cairn_verdict *verdict = verdicts->items[i];
        if (loses_data(verdict) && strcmp(verdict->version->id, id.text) == 0) return true;
    }
    return false;
}

/* Local. After a lost race, only what was to go by the `earlier` verdicts goes: the versions that
 * have been saved since were not read, so they cannot take the place of the one that was. */
static cairn_verdicts *list_verdicts(const struct catalog *catalog,
                                     const cairn_retention *retention,
                                     const cairn_verdicts *earlier) {
    cairn_verdicts *verdicts = result_new(sizeof *verdicts);
    if (verdicts == NULL) return NULL;
    struct arena *arena = result_arena(verdicts);
    const enum retention_reason *reasons = retention_decide(retention, catalog, arena);
    const bool *thins = retention_decide_thinning(retention, catalog, arena);
    const struct line *line = catalog_line(catalog, arena);
    const cairn_verdict **items = arena_new(arena, const cairn_verdict *, catalog->version_count);
    for (size_t i = catalog->version_count; i-- > 0 && !arena->failed;) {
        const struct version *version = &catalog->versions[i];
        if (!version_is_kept(version)) continue;
        cairn_verdict verdict = {describe_version(arena, catalog, line, version),
                                 retention_keeps(reasons[i]), retention_reason_text(reasons[i]),
                                 .thins = retention_keeps(reasons[i]) && thins[i]};
        if (loses_data(&verdict) && earlier != NULL && !was_to_go(earlier, version))
            verdict = (cairn_verdict){verdict.version, true,
                                      .reason = "it was needed when the prune began"};
        items[verdicts->count++] = arena_copy(arena, &verdict, sizeof verdict);
    }
    verdicts->items = items;
    return verdicts;
}

static bool drops_any(const cairn_verdicts *verdicts) {
    bool drops = false;
    for (size_t i = 0; i < verdicts->count; i++) drops |= loses_data(verdicts->items[i]);
    return drops;
}

/* Local. A mistyped metric would delete the very versions that were to be kept. */
static cairn_status check_metric(const struct catalog *catalog, const cairn_retention *retention,
                                 const cairn_verdicts *verdicts, cairn_error *error) {
    if (!drops_any(verdicts) || !retention_lacks_metric(retention, catalog)) return CAIRN_OK;
    struct selector best;
    const struct version *none = NULL;
    cairn_status status = selector_parse(retention->best_metric, &best, error);
    return status == CAIRN_OK ? selector_resolve(&best, catalog, NULL, true, &none, error) : status;
}

static cairn_status decide(cairn_store *store, const struct catalog *catalog,
                           const cairn_retention *retention, const cairn_verdicts *earlier,
                           cairn_verdicts **verdicts, cairn_error *error) {
    *verdicts = list_verdicts(catalog, retention, earlier);
    cairn_status status = result_status(*verdicts, error);
    if (status == CAIRN_OK) status = check_metric(catalog, retention, *verdicts, error);
    return keep_failure(status, group_vote(handle_group(store->handle), status, error));
}

struct prune {
    const cairn_prune_options *options;
    cairn_verdicts *verdicts;
    bool has_read_newest;
};

static cairn_status apply(cairn_store *store, struct change *change, void *context,
                          cairn_error *error) {
    struct prune *prune = context;
    struct catalog *next = &change->next;
    const cairn_retention *retention = prune->options->retention;
    if (retention == NULL) retention = &next->retention[OWN_TIER];
    cairn_verdicts *verdicts = NULL;
    const cairn_verdicts *earlier = prune->has_read_newest ? prune->verdicts : NULL;
    cairn_status status = decide(store, next, retention, earlier, &verdicts, error);
    if (status == CAIRN_OK && earlier == NULL && drops_any(verdicts) && !prune->options->dry_run)
        status = resume_check(store, change, error);
    if (status != CAIRN_OK) {
        result_free(verdicts);
        return status;
    }
    result_free(prune->verdicts);
    *prune = (struct prune){prune->options, verdicts, .has_read_newest = true};
    if (prune->options->remember) catalog_set_retention(next, OWN_TIER, retention);
    for (size_t i = 0; i < verdicts->count; i++) {
        const cairn_verdict *verdict = verdicts->items[i];
        struct version *version = catalog_version(next, verdict->version->version);
        if (!verdict->kept) version->data[OWN_TIER] = DATA_PRUNED;
        version->thinned[OWN_TIER] |= verdict->thins;
    }
    return held_bases_describe(store->nodes, next, verdicts, error);
}

cairn_status prune(cairn_store *store, const cairn_prune_options *options,
                   cairn_verdicts **verdicts, cairn_error *error) {
    struct prune prune = {.options = options};
    /* Remembering a policy needs no version yet. */
    struct change change = {.kind = options->remember ? CHANGE_CONFIGURE : CHANGE_EDIT,
                            .may_pass = true};
    cairn_status status = options->dry_run ? edit_dry_run(store, apply, &prune, error)
                                           : edit_run(store, &change, apply, &prune, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot prune: ");
    *verdicts = result_if(status, prune.verdicts);
    return status;
}
