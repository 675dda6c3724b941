/* Which versions a policy keeps, and the reason that it gives. */
#include "history/retention.h"

#include <math.h>
#include <stdlib.h>

#include "history/terms.h"
#include "model/thinning.h"
#include "support/support.h"

#define KEEP(...) OPTIONS(cairn_retention, __VA_ARGS__)

/*  1 - 2 - 3 - 4 - 7 - 8      Iterations are ten times the numbers. 7 and 8 are not clean.
 *               \
 *                5 - 6
 */
static int make_history(void **state) {
    const uint64_t parents[] = {0, 1, 2, 3, 4, 5, 4, 7};
    const double losses[] = {9, 2, 2, 5, 1, 1, NAN, 7};
    struct catalog *catalog = *state = test_alloc(sizeof *catalog);
    for (size_t i = 0; i < COUNT(parents); i++) {
        struct version version = {.parent = parents[i],
                                  .iteration = 10 * (i + 1),
                                  .data = {DATA_WHOLE},
                                  .clean = i < 6,
                                  .metrics = &(cairn_metric){"loss", losses[i]},
                                  .metric_count = 1};
        catalog_move_head(catalog, catalog_append(catalog, &version));
    }
    return 0;
}

static int free_history(void **state) {
    catalog_clear(*state);
    free(*state);
    return 0;
}

/* A word for each version that has data, oldest first. */
static test_text reasons(const struct catalog *catalog, const cairn_retention *retention) {
    static const char *const words[] = {
        [DROP_OLD] = "-",           [DROP_ABANDONED] = "x",    [KEEP_NO_POLICY] = "all",
        [KEEP_EVERY] = "every",     [KEEP_BEST] = "best",      [KEEP_YOUNG_BRANCH] = "young",
        [KEEP_CLEAN] = "clean",     [KEEP_LAST] = "last",      [KEEP_TAGGED] = "tag",
        [KEEP_HEAD] = "head",       [KEEP_BRANCH_TIP] = "tip", [KEEP_NEWEST] = "newest",
        [KEEP_FOR_ARCHIVE] = "due", [KEEP_FULL] = "full",      [KEEP_DETACHED] = "detached"};
    struct arena arena = {0};
    test_text list = {""};
    const enum retention_reason *judged = retention_decide(retention, catalog, &arena);
    for (size_t i = 0; i < catalog->version_count; i++) {
        if (version_is_kept(&catalog->versions[i])) test_append(&list, words[judged[i]]);
    }
    arena_free(&arena);
    return list;
}

static void with_no_policy_everything_stays(void **state) {
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 0)).text, "all all all all all all all all");
}

static void the_last_are_counted_along_the_line_and_a_branch_by_its_age(void **state) {
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 1)).text, "- - - clean x x - head");
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 3)).text, "- - - last x young last head");
    catalog_move_head(*state, 2);
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 3)).text, "last head x x x tip young tip");
    CHECK_STRING(reasons(*state, KEEP(.keep_every = 7)).text, "- head x x x x every tip");
}

static void multiples_and_the_best_are_taken_from_every_branch(void **state) {
    CHECK_STRING(reasons(*state, KEEP(.keep_every = 30)).text, "- - every clean x every - head");
    CHECK_STRING(reasons(*state, KEEP(.keep_best = 1, .best_metric = "min:loss")).text,
                 "- - best clean x best - head");
    CHECK_STRING(reasons(*state, KEEP(.keep_best = 9, .best_metric = "max:loss")).text,
                 "best best best clean best best - head");
    CHECK_STRING(reasons(*state, KEEP(.keep_best = 1, .best_metric = "max:other")).text,
                 "- - - clean x x - head");
}

static void a_tag_keeps_a_version_on_any_branch(void **state) {
    catalog_set_tag(*state, "first", 1);
    catalog_set_tag(*state, "side", 5);
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 1)).text, "tag - - clean tag x - head");
}

static void a_pruned_version_takes_no_place_from_one_with_data(void **state) {
    struct catalog *catalog = *state;
    catalog->versions[2].data[OWN_TIER] = catalog->versions[3].data[OWN_TIER] = DATA_PRUNED;
    CHECK_STRING(reasons(catalog, KEEP(.keep_last = 1)).text, "- clean x x - head");
    CHECK_STRING(reasons(catalog, KEEP(.keep_last = 4)).text, "last last young young last head");
}

static void applying_a_policy_twice_removes_no_more(void **state) {
    cairn_error error;
    const cairn_retention *policy = KEEP(.keep_last = 2, .keep_best = 1, .best_metric = "min:loss");
    for (int round = 0; round < 2; round++) {
        CHECK_EQUAL(retention_apply(policy, *state, &error), CAIRN_OK);
        CHECK_STRING(reasons(*state, policy).text, "best clean best last head");
    }
}

static void of_several_versions_of_one_multiple_the_line_wins_and_then_the_newest(void **state) {
    struct catalog *catalog = *state;
    catalog->versions[4].iteration = catalog->versions[5].iteration = 70;
    CHECK_STRING(reasons(catalog, KEEP(.keep_every = 70)).text, "- - - clean x x every head");
    catalog->versions[6].iteration = 71;
    CHECK_STRING(reasons(catalog, KEEP(.keep_every = 70)).text, "- - - clean x every - head");
}

static void missing_versions_take_no_place_and_are_kept_as_if_whole(void **state) {
    struct catalog *catalog = *state;
    catalog->versions[6].data[OWN_TIER] = catalog->versions[7].data[OWN_TIER] = DATA_MISSING;
    catalog->versions[0].data[OWN_TIER] = DATA_MISSING;
    CHECK_STRING(reasons(catalog, KEEP(.keep_last = 2)).text, "- - last newest x tip last head");
}

static void a_version_stays_until_it_is_archived(void **state) {
    ((struct catalog *)*state)->versions[1].data[OTHER_TIER] = DATA_DUE;
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 1)).text, "- due - clean x x - head");
}

static void the_newest_full_version_stays_and_so_does_the_newest_clean_full_one(void **state) {
    struct version *versions = ((struct catalog *)*state)->versions;
    versions[2].partial = versions[3].partial = versions[7].partial = true;
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 1)).text, "- full - clean x x full head");
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 1, .keep_full = 3)).text,
                 "full full - clean x x full head");
}

static void a_branch_keeps_its_newest_full_version_with_its_tip(void **state) {
    ((struct catalog *)*state)->versions[7].partial = true;
    catalog_move_head(*state, 2);
    CHECK_STRING(reasons(*state, KEEP(.keep_last = 1)).text, "- head x x x x tip tip");
}

static test_text thinned_by(struct catalog *catalog, const cairn_retention *policy) {
    cairn_error error;
    test_text list = {""};
    CHECK_EQUAL(retention_apply(policy, catalog, &error), CAIRN_OK);
    for (size_t i = 0; i < catalog->version_count; i++) {
        if (catalog->versions[i].thinned[OWN_TIER])
            test_append(&list, test_format("%zu", i + 1).text);
    }
    return list;
}

static void thinning_spares_what_a_resume_a_tag_or_the_archive_needs(void **state) {
    struct catalog *catalog = *state;
    for (size_t i = 0; i < catalog->version_count; i++)
        catalog->versions[i].thinning = thinning_id("model");
    catalog_set_tag(catalog, "first", 1);
    catalog->versions[1].data[OTHER_TIER] = DATA_DUE;
    CHECK_STRING(thinned_by(catalog, KEEP(.thin_to = "model,ema")).text, "");
    CHECK_STRING(thinned_by(catalog, KEEP(.thin_to = "model", .keep_full = 4)).text, "5 6");
    CHECK_STRING(thinned_by(catalog, KEEP(.thin_to = "model")).text, "3 5 6 7");
}

#define WITH_HISTORY(test) cmocka_unit_test_setup_teardown(test, make_history, free_history)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_HISTORY(with_no_policy_everything_stays),
        WITH_HISTORY(the_last_are_counted_along_the_line_and_a_branch_by_its_age),
        WITH_HISTORY(multiples_and_the_best_are_taken_from_every_branch),
        WITH_HISTORY(a_tag_keeps_a_version_on_any_branch),
        WITH_HISTORY(a_pruned_version_takes_no_place_from_one_with_data),
        WITH_HISTORY(applying_a_policy_twice_removes_no_more),
        WITH_HISTORY(of_several_versions_of_one_multiple_the_line_wins_and_then_the_newest),
        WITH_HISTORY(missing_versions_take_no_place_and_are_kept_as_if_whole),
        WITH_HISTORY(a_version_stays_until_it_is_archived),
        WITH_HISTORY(the_newest_full_version_stays_and_so_does_the_newest_clean_full_one),
        WITH_HISTORY(a_branch_keeps_its_newest_full_version_with_its_tip),
        WITH_HISTORY(thinning_spares_what_a_resume_a_tag_or_the_archive_needs),
    };
    return TEST_MAIN(tests, argc, argv);
}
