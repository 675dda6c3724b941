#include "history/retention.h"

#include "base/digest.h"
#include "base/numbers.h"
#include "history/selector.h"

const char *retention_reason_text(enum retention_reason reason) {
    static const char *const reasons[] = {
        [DROP_OLD] = "no rule keeps it",
        [DROP_ABANDONED] = "on an abandoned branch, behind enough newer versions",
        [KEEP_NO_POLICY] = "no retention is set",
        [KEEP_YOUNG_BRANCH] = "on an abandoned branch, but too few versions are newer",
        [KEEP_EVERY] = "its iteration is a multiple of keep-every",
        [KEEP_BEST] = "among the best",
        [KEEP_CLEAN] = "the newest clean version",
        [KEEP_LAST] = "among the last",
        [KEEP_TAGGED] = "tagged",
        [KEEP_HEAD] = "the head"};
    return reasons[reason];
}

static bool parse_best(const cairn_retention *retention, struct selector *selector) {
    cairn_error ignored;
    return selector_parse(retention->best_metric, selector, &ignored) == CAIRN_OK &&
           (selector->kind == SELECT_MIN || selector->kind == SELECT_MAX);
}

struct hash digest_retention(struct hash digest, const cairn_retention *retention) {
    if (retention == NULL) return digest_text(digest, NULL);
    digest = digest_number(digest, retention->keep_last);
    digest = digest_number(digest, retention->keep_every);
    digest = digest_number(digest, retention->keep_best);
    return digest_text(digest, retention->best_metric);
}

cairn_status retention_check(const cairn_retention *retention, cairn_error *error) {
    struct selector best;
    if (retention->keep_best == 0 && retention->best_metric == NULL) return CAIRN_OK;
    if (retention->keep_best > 0 && parse_best(retention, &best)) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "keeping the best needs both a count and a metric such as \"min:loss\" or "
                "\"max:accuracy\"");
}

bool retention_lacks_metric(const cairn_retention *retention, const struct catalog *catalog) {
    struct selector best;
    if (retention->keep_best == 0 || !parse_best(retention, &best)) return false;
    for (size_t i = catalog->version_count; i > 0; i--) {
        if (version_metric(&catalog->versions[i - 1], best.name) != NULL) return false;
    }
    return true;
}

static void keep(enum retention_reason *reasons, uint64_t number, enum retention_reason reason) {
    if (reason > reasons[number]) reasons[number] = reason;
}

struct contender {
    double score;
    uint64_t number;
};

static int compare_contenders(const void *left, const void *right) {
    const struct contender *a = left;
    const struct contender *b = right;
    if (a->score != b->score) return a->score < b->score ? -1 : 1;
    return compare_u64(b->number, a->number);
}

static void keep_best(const cairn_retention *retention, const struct catalog *catalog,
                      enum retention_reason *reasons, struct arena *arena) {
    struct selector best;
    if (retention->keep_best == 0 || !parse_best(retention, &best)) return;
    struct contender *contenders = arena_new(arena, struct contender, catalog->version_count);
    if (contenders == NULL) return;
    size_t count = 0;
    for (const struct version *v = catalog_head(catalog); v != NULL;
         v = catalog_parent(catalog, v)) {
        if (v->has_data && selector_score(&best, v, &contenders[count].score)) {
            contenders[count++].number = v->number;
        }
    }
    sort(contenders, count, sizeof *contenders, compare_contenders);
    for (size_t i = 0; i < count && i < retention->keep_best; i++) {
        keep(reasons, contenders[i].number, KEEP_BEST);
    }
}

static void judge_line(const cairn_retention *retention, const struct catalog *catalog,
                       enum retention_reason *reasons) {
    uint64_t newer = 0;
    bool clean_found = false;
    for (const struct version *v = catalog_head(catalog); v != NULL;
         v = catalog_parent(catalog, v)) {
        reasons[v->number] = DROP_OLD;
        if (!v->has_data) continue;
        if (newer++ < retention->keep_last) keep(reasons, v->number, KEEP_LAST);
        if (retention->keep_every > 0 && v->iteration % retention->keep_every == 0) {
            keep(reasons, v->number, KEEP_EVERY);
        }
        if (v->clean && !clean_found) keep(reasons, v->number, KEEP_CLEAN);
        clean_found |= v->clean;
    }
}

enum retention_reason *retention_decide(const cairn_retention *retention,
                                        const struct catalog *catalog, struct arena *arena) {
    size_t count = catalog->version_count;
    enum retention_reason *reasons = arena_new(arena, enum retention_reason, count + 1);
    if (reasons == NULL) return NULL;
    if (retention->keep_last == 0 && retention->keep_every == 0 && retention->keep_best == 0) {
        for (size_t number = 1; number <= count; number++) reasons[number] = KEEP_NO_POLICY;
        return reasons;
    }
    for (size_t number = 1; number <= count; number++) {
        bool young = count - number < max_u64(retention->keep_last, 1);
        reasons[number] = young ? KEEP_YOUNG_BRANCH : DROP_ABANDONED;
    }
    judge_line(retention, catalog, reasons);
    keep_best(retention, catalog, reasons, arena);
    for (size_t i = 0; i < catalog->tag_count; i++) {
        keep(reasons, catalog->tags[i].version, KEEP_TAGGED);
    }
    keep(reasons, catalog->head, KEEP_HEAD);
    return arena->failed ? NULL : reasons;
}

cairn_status retention_apply(const cairn_retention *retention, struct catalog *catalog,
                             cairn_error *error) {
    struct arena arena = {0};
    const enum retention_reason *reasons = retention_decide(retention, catalog, &arena);
    for (size_t i = 0; reasons != NULL && i < catalog->version_count; i++) {
        if (!retention_keeps(reasons[i + 1])) catalog->versions[i].has_data = false;
    }
    arena_free(&arena);
    return reasons != NULL ? CAIRN_OK : fail_memory(error);
}
