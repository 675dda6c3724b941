#include "operations/dropping.h"

#include "base/result.h"
#include "history/drop.h"
#include "history/partial.h"
#include "operations/edit.h"
#include "operations/held_bases.h"
#include "operations/results.h"
#include "operations/resume_check.h"

struct drop {
    const struct selector *selector;
    bool whole_branch;
    bool needs_no_reading; /* It is a dry run, or repeats one that has read. */
    cairn_verdicts *verdicts;
};

/* Local. */
static cairn_status check_chosen(const struct drop *drop, const struct catalog *catalog,
                                 const struct line *line, const struct version *version,
                                 cairn_error *error) {
    const char *obstacle = NULL;
    if (!drop->whole_branch) {
        obstacle = drop_obstacle(catalog, version);
    } else if (line_has(line, version->number)) {
        obstacle = "it is on the head's line, and not on a branch";
    }
    if (obstacle == NULL) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "%s: %s", version_text(version).text, obstacle);
}

/* Local. Give a verdict on each chosen version that has data, and mark those that go. */
static cairn_status judge(struct drop *drop, struct catalog *catalog, const struct version *version,
                          cairn_error *error) {
    cairn_verdicts *verdicts = drop->verdicts = result_new(sizeof *verdicts);
    if (verdicts == NULL) return fail_memory(error);
    struct arena *arena = result_arena(verdicts);
    const struct line *line = catalog_line(catalog, arena);
    const cairn_verdict **items = arena_new(arena, const cairn_verdict *, catalog->version_count);
    if (arena->failed) return fail_memory(error);
    cairn_status status = check_chosen(drop, catalog, line, version, error);
    if (status != CAIRN_OK) return status;

    const bool *branch =
        drop->whole_branch ? drop_find_branch(catalog, line, version, arena) : NULL;
    for (size_t i = catalog->version_count; i-- > 0 && !arena->failed;) {
        struct version *each = &catalog->versions[i];
        bool is_chosen = each == version || (branch != NULL && branch[i]);
        if (!is_chosen || !version_is_kept_anywhere(each)) continue;
        const char *obstacle = drop_obstacle(catalog, each);
        const char *reason = each == version ? "it was named" : "on the same branch";
        cairn_verdict verdict = {describe_version(arena, catalog, line, each),
                                 .kept = obstacle != NULL,
                                 .reason = obstacle != NULL ? obstacle : reason};
        items[verdicts->count++] = arena_copy(arena, &verdict, sizeof verdict);
        each->dropped |= obstacle == NULL;
    }
    verdicts->items = items;
    return result_status(verdicts, error);
}

static cairn_status mark_dropped(cairn_store *store, struct change *change, void *context,
                                 cairn_error *error) {
    struct drop *drop = context;
    const struct version *version = NULL;
    result_free(drop->verdicts);
    drop->verdicts = NULL;
    cairn_status status = edit_select(store, change, drop->selector, false, &version, error);
    if (status == CAIRN_OK) status = judge(drop, &change->next, version, error);
    status = group_vote(handle_group(store->handle), status, error);
    if (status != CAIRN_OK) return status;
    bool is_fallback = !drop->whole_branch && drop->verdicts->count > 0 &&
                       drop->verdicts->items[0]->version->on_line && version_is_whole(version) &&
                       !version_is_partial_here(version);
    drop_apply(&change->next);
    if (is_fallback && !drop->needs_no_reading) status = resume_check(store, change, error);
    if (status != CAIRN_OK) return status;
    drop->needs_no_reading = true;
    return held_bases_describe(store->nodes, &change->next, drop->verdicts, error);
}

cairn_status drop_selected(cairn_store *store, const struct selector *selector,
                           const cairn_drop_options *options, cairn_verdicts **verdicts,
                           cairn_error *error) {
    struct drop drop = {selector, .whole_branch = options->branch,
                        .needs_no_reading = options->dry_run};
    struct change change = {.kind = CHANGE_EDIT,
                            .ignores_head = names_own_version(selector),
                            .may_pass = true,
                            .needs_all = true};
    cairn_status status = options->dry_run ? edit_dry_run(store, mark_dropped, &drop, error)
                                           : edit_run(store, &change, mark_dropped, &drop, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot drop: ");
    *verdicts = result_if(status, drop.verdicts);
    return status;
}
