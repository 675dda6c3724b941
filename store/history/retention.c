#include "history/retention.h"

#include "base/digest.h"
#include "base/numbers.h"
#include "history/line.h"
#include "history/partial.h"
#include "history/selector.h"
#include "model/thinning.h"

const char *retention_reason_text(enum retention_reason reason) {
    static const char *const reasons[] = {
        [DROP_OLD] = "no rule keeps it",
        [DROP_ABANDONED] = "on an abandoned branch, behind enough newer versions",
        [KEEP_NO_POLICY] = "no retention is set",
        [KEEP_FOR_ARCHIVE] = "it has yet to be archived",
        [KEEP_FULL] = "among the newest full versions",
        [KEEP_BRANCH_TIP] = "the newest of a branch that the head has not yet passed",
        [KEEP_NEWEST] = "the newest whole version on the head's line",
        [KEEP_YOUNG_BRANCH] = "on an abandoned branch, but too few versions are newer",
        [KEEP_EVERY] = "its iteration is a multiple of keep-every",
        [KEEP_BEST] = "among the best",
        [KEEP_CLEAN] = "the newest clean version",
        [KEEP_LAST] = "among the last",
        [KEEP_DETACHED] = "it is detached, and stays until it is dropped",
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
    digest = digest_number(digest, retention->keep_full);
    return digest_text(digest_text(digest, retention->thin_to), retention->best_metric);
}

static bool is_name_list(const char *text) {
    size_t length = strnlen(text, CAIRN_MAX_TEXT + 1);
    return length > 0 && length <= CAIRN_MAX_TEXT && text[0] != ',' && text[length - 1] != ',' &&
           strstr(text, ",,") == NULL;
}

cairn_status retention_check(const cairn_retention *retention, cairn_error *error) {
    struct selector best;
    if (retention->thin_to != NULL && !is_name_list(retention->thin_to)) {
        return fail(error, CAIRN_INVALID,
                    "thinning needs names with commas between them, such as \"model,ema\"");
    }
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

/* One application of the rules. */
struct decision {
    const cairn_retention *policy;
    const struct catalog *catalog;
    bool counts_missing; /* Treat missing versions as whole. */
    bool only_full;      /* Count no partial version. */
    const struct line *line;
    enum retention_reason *reasons;
    struct ranked *ranked; /* Room for every version. */
    bool *has_descendant;  /* By place: a later version of its branch counts. */
};

/* Sorted by score, lowest first, then by preference, and then newest first. */
struct ranked {
    double score;
    bool preferred;
    uint64_t number;
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->score != b->score) return a->score < b->score ? -1 : 1;
    return a->preferred != b->preferred ? b->preferred - a->preferred
                                        : compare_u64(b->number, a->number);
}

/* A rollback makes a detached version an ordinary one, for as long as it is on the head's line. */
static bool is_detached(const struct decision *d, const struct version *version) {
    return version->detached && !line_has(d->line, version->number);
}

static bool counts(const struct decision *d, const struct version *version) {
    if (is_detached(d, version)) return false;
    if (d->only_full && version_is_partial_here(version)) return false;
    return d->counts_missing ? version_is_kept(version) : version_is_whole(version);
}

/* The pass that counts missing versions decides only on those. */
static void keep(const struct decision *d, uint64_t number, enum retention_reason reason) {
    const struct version *version = catalog_version(d->catalog, number);
    if (version == NULL || version_is_whole(version) == d->counts_missing) return;
    size_t place = catalog_place(d->catalog, version);
    if (reason > d->reasons[place]) d->reasons[place] = reason;
}

static void keep_first_ranked(const struct decision *d, size_t count, uint64_t most,
                              enum retention_reason reason) {
    sort(d->ranked, count, sizeof *d->ranked, compare_ranked);
    for (size_t i = 0; i < count && i < most; i++) keep(d, d->ranked[i].number, reason);
}

/* Returns the newest version on the line that counts, or NULL. */
static const struct version *keep_line(const struct decision *d) {
    const struct version *newest = NULL;
    uint64_t newer = 0;
    bool clean_found = false;
    for (const struct version *v = catalog_head(d->catalog); v != NULL;
         v = catalog_parent(d->catalog, v)) {
        if (!counts(d, v)) continue;
        if (newest == NULL) keep(d, (newest = v)->number, KEEP_NEWEST);
        if (newer++ < d->policy->keep_last) keep(d, v->number, KEEP_LAST);
        if (v->clean && !clean_found) keep(d, v->number, KEEP_CLEAN);
        clean_found |= v->clean;
    }
    return newest;
}

/* The same for a pass that counts only full versions. */
static const struct version *keep_full(const struct decision *d) {
    const struct version *newest = NULL;
    uint64_t newer = 0;
    bool clean_found = false;
    for (const struct version *v = catalog_head(d->catalog); v != NULL;
         v = catalog_parent(d->catalog, v)) {
        if (!counts(d, v)) continue;
        if (newest == NULL) newest = v;
        if (newer++ < max_u64(d->policy->keep_full, 1) || (v->clean && !clean_found))
            keep(d, v->number, KEEP_FULL);
        clean_found |= v->clean;
    }
    return newest;
}

/* The number of branch tips is bounded, so that a retry loop cannot fill the disk. */
static void keep_branches(const struct decision *d, const struct version *newest) {
    uint64_t most = max_u64(d->policy->keep_last, 1);
    uint64_t newer = 0;
    size_t tips = 0;
    memset(d->has_descendant, 0, d->catalog->version_count);
    for (size_t i = d->catalog->version_count; i-- > 0;) {
        const struct version *v = &d->catalog->versions[i];
        if (counts(d, v) && !line_has(d->line, v->number)) {
            if (newer < most) keep(d, v->number, KEEP_YOUNG_BRANCH);
            bool is_passed = newest != NULL && newest->iteration > v->iteration;
            if (!d->has_descendant[i] && !is_passed) {
                d->ranked[tips++] =
                    (struct ranked){.score = -(double)v->iteration, .number = v->number};
            }
        }
        const struct version *parent = catalog_parent(d->catalog, v);
        if (parent != NULL && (d->has_descendant[i] || counts(d, v)))
            d->has_descendant[catalog_place(d->catalog, parent)] = true;
        newer += v->data[OWN_TIER] != DATA_NONE && !is_detached(d, v);
    }
    keep_first_ranked(d, tips, most, KEEP_BRANCH_TIP);
}

/* All multiples on the head's line, and the newest of each multiple that only branches have. */
static void keep_multiples(const struct decision *d) {
    size_t count = 0;
    for (size_t i = 0; i < d->catalog->version_count && d->policy->keep_every > 0; i++) {
        const struct version *v = &d->catalog->versions[i];
        if (!counts(d, v) || v->iteration % d->policy->keep_every != 0) continue;
        d->ranked[count++] =
            (struct ranked){(double)v->iteration, line_has(d->line, v->number), v->number};
    }
    sort(d->ranked, count, sizeof *d->ranked, compare_ranked);
    for (size_t i = 0; i < count; i++) {
        bool is_first = i == 0 || d->ranked[i - 1].score != d->ranked[i].score;
        if (is_first || d->ranked[i].preferred) keep(d, d->ranked[i].number, KEEP_EVERY);
    }
}

static void keep_best(const struct decision *d, bool only_line) {
    struct selector best;
    if (d->policy->keep_best == 0 || !parse_best(d->policy, &best)) return;
    size_t count = 0;
    for (size_t i = 0; i < d->catalog->version_count; i++) {
        const struct version *v = &d->catalog->versions[i];
        struct ranked entry = {.preferred = line_has(d->line, v->number), .number = v->number};
        if (counts(d, v) && (entry.preferred || !only_line) &&
            selector_score(&best, v, &entry.score)) {
            d->ranked[count++] = entry;
        }
    }
    keep_first_ranked(d, count, d->policy->keep_best, KEEP_BEST);
}

/* What is kept by these rules is not thinned either. */
static void keep_for_resuming(const struct decision *d) {
    const struct catalog *catalog = d->catalog;
    struct decision among_full = *d;
    among_full.only_full = true;
    keep_branches(&among_full, keep_full(&among_full));
    for (size_t i = 0; i < catalog->tag_count; i++) keep(d, catalog->tags[i].version, KEEP_TAGGED);
    keep(d, catalog->head, KEEP_HEAD);
}

static void apply_rules(const struct decision *d) {
    keep_branches(d, keep_line(d));
    keep_multiples(d);
    keep_best(d, true);
    keep_best(d, false);
    keep_for_resuming(d);
}

/* With no `rules`, there is no policy. */
static enum retention_reason *decide(const cairn_retention *retention,
                                     const struct catalog *catalog,
                                     void (*rules)(const struct decision *), struct arena *arena) {
    size_t count = catalog->version_count;
    struct decision d = {retention,
                         catalog,
                         .line = catalog_line(catalog, arena),
                         .reasons = arena_new(arena, enum retention_reason, count),
                         .ranked = arena_new(arena, struct ranked, count),
                         .has_descendant = arena_new(arena, bool, count)};
    if (arena->failed) return NULL;
    for (size_t i = 0; i < count; i++) {
        const struct version *version = &catalog->versions[i];
        d.reasons[i] = line_has(d.line, version->number) ? DROP_OLD : DROP_ABANDONED;
        if (version_is_whole(version) && version->data[OTHER_TIER] == DATA_DUE)
            d.reasons[i] = KEEP_FOR_ARCHIVE;
        if (is_detached(&d, version)) d.reasons[i] = KEEP_DETACHED;
        if (rules == NULL) d.reasons[i] = KEEP_NO_POLICY;
    }
    if (rules != NULL) {
        rules(&d);
        d.counts_missing = true;
        rules(&d);
    }
    return d.reasons;
}

enum retention_reason *retention_decide(const cairn_retention *retention,
                                        const struct catalog *catalog, struct arena *arena) {
    bool has_policy = (retention->keep_last | retention->keep_every | retention->keep_best) != 0;
    return decide(retention, catalog, has_policy ? apply_rules : NULL, arena);
}

bool *retention_decide_thinning(const cairn_retention *retention, const struct catalog *catalog,
                                struct arena *arena) {
    bool *thins = arena_new(arena, bool, catalog->version_count);
    if (retention->thin_to == NULL) return thins;
    const enum retention_reason *reasons = decide(retention, catalog, keep_for_resuming, arena);
    if (reasons == NULL) return NULL;
    uint64_t thinning = thinning_id(retention->thin_to);
    bool is_old = false; /* A newer version is full, and stays so. */
    for (size_t i = catalog->version_count; i-- > 0;) {
        const struct version *v = &catalog->versions[i];
        bool is_spared = retention_keeps(reasons[i]);
        thins[i] = is_old && !is_spared && v->thinning == thinning && !v->thinned[OWN_TIER];
        is_old |= is_spared && reasons[i] != KEEP_DETACHED && version_is_whole(v) &&
                  !version_is_partial_here(v);
    }
    return thins;
}

cairn_status retention_apply(const cairn_retention *retention, struct catalog *catalog,
                             cairn_error *error) {
    struct arena arena = {0};
    const enum retention_reason *reasons = retention_decide(retention, catalog, &arena);
    const bool *thins = retention_decide_thinning(retention, catalog, &arena);
    cairn_status status = arena.failed ? fail_memory(error) : CAIRN_OK;
    for (size_t i = 0; status == CAIRN_OK && i < catalog->version_count; i++) {
        struct version *version = &catalog->versions[i];
        if (!version_is_kept(version)) continue;
        if (retention_keeps(reasons[i])) {
            version->thinned[OWN_TIER] |= thins[i];
        } else {
            version->data[OWN_TIER] = DATA_PRUNED;
        }
    }
    arena_free(&arena);
    return status;
}
