/* A history that is mostly in pages, on the nodes alone. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/long_run.h"

#define KEEPING_TWO OPTIONS(cairn_options, KEEP_TWO)

static uint64_t catalog_bytes(void) {
    return test_tree_bytes("node0/catalogs");
}

static void pruned_history_leaves_few_files(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 1, 336);
    uint64_t early = catalog_bytes();
    save_run(me, 337, 2000);
    CHECK_BETWEEN(count_files("node0", ""), 1, 199);
    CHECK_BETWEEN(catalog_bytes(), 1, early + 16 * KIB);
    start_small_job(me, "0", NULL);
    resume_run(me, "latest", 2000);
    check_history(me, 2000);
    check_verifies(me);
    expect_no_warning(me);
}

static void old_versions_answer_selectors_and_filters(test_rank *me) {
    start_small_job(me, "01", KEEPING_TWO);
    save_run(me, 1, 1);
    cairn_version_info *first = NULL;
    CHECK_OK(me, cairn_last_saved(me->store, &first, &me->error));
    test_text id = test_format("id:%s", first->id);
    cairn_free(first);
    save_run(me, 2, TWO_PAGES);

    start_small_job(me, "10", NULL);
    CHECK_EQUAL(test_version(me, id.text).version, 1);
    CHECK_EQUAL(test_version(me, "@128").iteration, 128);
    cairn_version_info old = test_version(me, "129");
    CHECK(old.version == 129 && old.on_line && !old.has_data && !old.lost);
    CHECK_ALL_FAIL(me, test_try_load(me, "7", NULL, NULL), CAIRN_NOT_FOUND, "(@7) was pruned");
    CHECK_ALL_FAIL(me, test_try_load(me, "@301", NULL, NULL), CAIRN_NOT_FOUND, "only @1 to @300");
    CHECK_STRING(test_log(me, OPTIONS(cairn_log_options, .first_iteration = &(uint64_t){127},
                                      .last_iteration = &(uint64_t){130}))
                     .text,
                 "(130) (129) (128) (127)");
    CHECK_STRING(
        test_log(me, OPTIONS(cairn_log_options, .metric = "loss", .above = &(double){0.3})).text,
        "(3) (2) (1)");
    CHECK_STRING(test_log(me, OPTIONS(cairn_log_options, .limit = 3)).text, "300 299 (298)");
}

static void queries_read_only_the_pages_that_they_need(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 1, TWO_PAGES);
    test_remove_tree("node0/history");
    start_small_job(me, "0", KEEPING_TWO);
    resume_run(me, "latest", TWO_PAGES);
    save_run(me, TWO_PAGES + 1, TWO_PAGES + 1);
    CHECK_STRING(test_log(me, OPTIONS(cairn_log_options, .limit = 2)).text, "301 300");
    CHECK_STRING(test_log(me, OPTIONS(cairn_log_options, .first_iteration = &(uint64_t){300})).text,
                 "301 300");
    cairn_listing *bad = NULL;
    CHECK_OK(me, cairn_first_bad(me->store, NULL, &bad, &me->error));
    cairn_free(bad);
    expect_no_warning(me);

    CHECK_EQUAL(count_versions(me), TWO_PAGES + 1 - 256);
    CHECK_CONTAINS(expect_warning(me).text, "@1 to @128", "@129 to @256");
}

static void the_first_bad_version_is_found_in_a_page(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 1, 139);
    *(float *)me->state.shards[0]->data = NAN;
    test_save_as_is(me, 140);
    save_run(me, 141, TWO_PAGES);
    cairn_listing *bad = NULL;
    CHECK_OK(me, cairn_first_bad(me->store, "small", &bad, &me->error));
    CHECK(bad->count == 1 && bad->version->iteration == 140);
    CHECK_EQUAL(bad->items[0]->statistics->nans, 1);
    cairn_free(bad);
}

static test_text note_of(test_rank *me, const char *selector) {
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, selector, &listing, &me->error));
    test_text note = test_format("%s", listing->version->note ? listing->version->note : "");
    cairn_free(listing);
    return note;
}

static void old_versions_keep_their_tags_and_take_notes(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 1, 5);
    CHECK_OK(me, cairn_tag(me->store, "5", "early", false, &me->error));
    CHECK_OK(me, cairn_annotate(me->store, "2", "before its page", &me->error));
    CHECK_OK(me, cairn_annotate(me->store, "3", "to be removed", &me->error));
    save_run(me, 6, ONE_PAGE);
    CHECK_OK(me, cairn_annotate(me->store, "9", "after its page", &me->error));
    CHECK_OK(me, cairn_annotate(me->store, "3", NULL, &me->error));
    save_run(me, ONE_PAGE + 1, TWO_PAGES);

    start_small_job(me, "0", KEEPING_TWO);
    CHECK_STRING(note_of(me, "2").text, "before its page");
    CHECK_STRING(note_of(me, "9").text, "after its page");
    CHECK_STRING(note_of(me, "3").text, "");
    resume_run(me, "early", 5);
    CHECK_OK(me, cairn_untag(me->store, "early", &me->error));
    CHECK_OK(me, try_prune(me, 2));
    CHECK_EQUAL(count_files("node0", ".chunks"), 2);
    check_history(me, TWO_PAGES);
    /* The version that this job loaded is now only in a page. */
    save_run(me, 6, 6);
    check_history(me, 6);
}

static void a_rollback_into_old_history_makes_a_branch(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 1, 50);
    CHECK_OK(me, cairn_tag(me->store, "50", "good", false, &me->error));
    save_run(me, 51, ONE_PAGE);
    CHECK_OK(me, cairn_rollback(me->store, "good", NULL, NULL, NULL, &me->error));
    CHECK_OK(me, cairn_untag(me->store, "good", &me->error));
    save_run(me, 51, TWO_PAGES);
    check_history(me, TWO_PAGES);
    CHECK_EQUAL(count_versions(me), ONE_PAGE + TWO_PAGES - 50);
    CHECK(test_version(me, "@50").on_line && !test_version(me, "@51").on_line);
    CHECK_EQUAL(test_version(me, "60").version, ONE_PAGE + 10);
    CHECK_EQUAL(count_files("node0", ".chunks"), 2);
}

static void chunks_of_a_version_in_a_page_stay_while_they_are_used(test_rank *me) {
    start_small_job(me, "01", KEEPING_TWO);
    const test_shard *frozen = test_add_rows(me, WEIGHTS);
    test_shard_fill(frozen, 1);
    save_run(me, 1, ONE_PAGE);
    start_small_job(me, "01", KEEPING_TWO);
    frozen = test_add_rows(me, WEIGHTS);
    resume_run(me, "latest", ONE_PAGE);
    save_run(me, ONE_PAGE + 1, ONE_PAGE + 2);
    CHECK(test_version(me, "latest").stored_bytes < test_version(me, "1").stored_bytes);
    test_shard_fill(frozen, TEST_BLANK);
    resume_run(me, "latest", ONE_PAGE + 2);
    CHECK(test_shard_holds(frozen, 1));
    check_verifies(me);

    test_shard_fill(frozen, 2);
    save_run(me, ONE_PAGE + 3, ONE_PAGE + 4);
    CHECK_EQUAL(count_copies("node0", *frozen, 1), 0);
}

static void layouts_that_change_at_each_save_go_into_pages(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    for (uint64_t iteration = 1; iteration <= ONE_PAGE; iteration++) {
        test_state_reset(&me->state);
        test_add(me, test_whole("small", CAIRN_F32, SHAPE(iteration)));
        save_run(me, iteration, iteration);
    }
    CHECK_EQUAL(count_files("node0", ".layout"), 2 * (ONE_PAGE - 128));
    check_history(me, ONE_PAGE);
}

static void an_index_too_large_for_a_page_keeps_its_files(test_rank *me) {
    enum { VALUES = 11000 };
    start_small_job(me, "0", KEEPING_TWO);
    for (int i = 0; i < VALUES; i++)
        test_set_text(me, test_format("value%d", i).text, "", CAIRN_REPLICATED);
    save_run(me, 1, 1);
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 2, ONE_PAGE);
    CHECK_EQUAL(count_files("node0", ".table"), 1 + ONE_PAGE - 128);
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, "1", &listing, &me->error));
    CHECK_EQUAL(listing->count, VALUES + 1);
    cairn_free(listing);
}

static void a_new_node_sees_the_history_and_gets_its_pages(test_rank *me) {
    if (start_small_job(me, "0", KEEPING_TWO)) save_run(me, 1, ONE_PAGE);
    start_small_job(me, "10", KEEPING_TWO);
    check_history(me, ONE_PAGE);
    resume_run(me, "latest", ONE_PAGE);
    save_run(me, ONE_PAGE + 1, ONE_PAGE + 1);
    check_verifies(me);
    if (start_small_job(me, "1", NULL)) check_history(me, ONE_PAGE + 1);
}

static void repair(test_rank *me, const char *keep) {
    cairn_health *health = NULL;
    CHECK_OK(me, cairn_repair(me->store, keep, &health, &me->error));
    cairn_free(health);
    check_verifies(me);
}

static void check_one_fault(test_rank *me, const char *words) {
    cairn_health *health = find_faults(me, NULL);
    CHECK_EQUAL(health->count, 1);
    CHECK_CONTAINS(health->items[0]->message, ".page", words);
    cairn_free(health);
}

static size_t count_statistics(test_rank *me) {
    cairn_listing *trace = NULL;
    CHECK_OK(me, cairn_trace(me->store, "small", &trace, &me->error));
    size_t count = trace->count;
    cairn_free(trace);
    return count;
}

static void a_damaged_or_missing_page_is_found_and_repaired(test_rank *me) {
    start_small_job(me, "01", KEEPING_TWO);
    save_run(me, 1, ONE_PAGE);
    test_text page = nth_file("node0", ".page", 0);
    BETWEEN_CALLS(me, cut_file(page.text, 100));
    check_one_fault(me, "damaged");
    start_small_job(me, "01", NULL);
    /* That reads the other copy, which a local call then finds in memory. */
    CHECK_EQUAL(count_statistics(me), ONE_PAGE);
    check_history(me, ONE_PAGE);
    repair(me, NULL);
    BETWEEN_CALLS(me, test_remove_tree(page.text));
    check_one_fault(me, "missing");
    repair(me, NULL);
    if (start_small_job(me, "0", NULL)) check_history(me, ONE_PAGE);
}

static void repair_saves_what_is_sound_of_the_only_copy_of_a_page(test_rank *me) {
    start_small_job(me, "0", KEEPING_TWO);
    save_run(me, 1, ONE_PAGE);
    test_text page = nth_file("node0", ".page", 0);
    size_t length = 0;
    char *bytes = test_read_file(page.text, &length);
    const double extremes[] = {77, 77};
    const char *found = memmem(bytes, length, extremes, sizeof extremes);
    CHECK(found != NULL);
    flip_bit(page.text, 8 * (uint64_t)(found - bytes));
    free(bytes);
    check_one_fault(me, "damaged");
    CHECK_EQUAL(count_statistics(me), ONE_PAGE - 1);
    repair(me, NULL);
    CHECK_EQUAL(count_statistics(me), ONE_PAGE - 1);

    cut_file(page.text, 0);
    start_small_job(me, "0", KEEPING_TWO);
    repair(me, NULL);
    CHECK_CONTAINS(expect_warning(me).text, "given up");
    CHECK_EQUAL(count_versions(me), ONE_PAGE - 128);
    save_run(me, ONE_PAGE + 1, ONE_PAGE + 1);
}

static void a_repair_joins_histories_that_diverged_for_long(test_rank *me) {
    start_small_job(me, "01", KEEPING_TWO);
    save_run(me, 1, 100);
    if (start_small_job(me, "0", KEEPING_TWO)) save_run(me, 101, TWO_PAGES);
    if (start_small_job(me, "1", KEEPING_TWO)) save_run(me, 101, ONE_PAGE);
    start_small_job(me, "01", KEEPING_TWO);
    repair(me, "node1");
    check_history(me, ONE_PAGE);
    CHECK_EQUAL(count_versions(me), ONE_PAGE + TWO_PAGES - 100);
    resume_run(me, "latest", ONE_PAGE);
    save_run(me, ONE_PAGE + 1, ONE_PAGE + 1);
    check_verifies(me);

    /* The other side's @110, whose table is only in that side's page. */
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, "@180", &listing, &me->error));
    CHECK(!listing->version->on_line && listing->items[0]->statistics->max == 110);
    cairn_free(listing);
}

static void a_job_for_each_save_does_not_grow_the_catalog(test_rank *me) {
    uint64_t early = 0;
    for (uint64_t iteration = 1; iteration <= 300 + 4 * 128; iteration++) {
        start_small_job(me, "0", KEEPING_TWO);
        save_run(me, iteration, iteration);
        test_text tag = test_format("step-%d", (int)iteration);
        CHECK_OK(me, cairn_tag(me->store, "latest", tag.text, false, &me->error));
        CHECK_OK(me, cairn_untag(me->store, tag.text, &me->error));
        if (iteration == 300) early = catalog_bytes();
    }
    CHECK_BETWEEN(catalog_bytes(), 1, early + 8 * KIB);
}

static void a_node_that_missed_hundreds_of_jobs_joins_again(test_rank *me) {
    start_small_job(me, "01", KEEPING_TWO);
    save_run(me, 1, 3);
    for (uint64_t iteration = 4; iteration <= TWO_PAGES; iteration++) {
        if (start_small_job(me, "0", KEEPING_TWO)) save_run(me, iteration, iteration);
    }
    start_small_job(me, "01", KEEPING_TWO);
    resume_run(me, "latest", TWO_PAGES);
    save_run(me, TWO_PAGES + 1, TWO_PAGES + 1);
    check_history(me, TWO_PAGES + 1);
    CHECK_EQUAL(count_versions(me), TWO_PAGES + 1);
    check_verifies(me);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, pruned_history_leaves_few_files),
        TEST_ON(2, old_versions_answer_selectors_and_filters),
        TEST_ON(1, queries_read_only_the_pages_that_they_need),
        TEST_ON(1, the_first_bad_version_is_found_in_a_page),
        TEST_ON(1, old_versions_keep_their_tags_and_take_notes),
        TEST_ON(1, a_rollback_into_old_history_makes_a_branch),
        TEST_ON(2, chunks_of_a_version_in_a_page_stay_while_they_are_used),
        TEST_ON(1, layouts_that_change_at_each_save_go_into_pages),
        TEST_ON(1, an_index_too_large_for_a_page_keeps_its_files),
        TEST_ON(2, a_new_node_sees_the_history_and_gets_its_pages),
        TEST_ON(2, a_damaged_or_missing_page_is_found_and_repaired),
        TEST_ON(1, repair_saves_what_is_sound_of_the_only_copy_of_a_page),
        TEST_ON(2, a_repair_joins_histories_that_diverged_for_long),
        TEST_ON(1, a_job_for_each_save_does_not_grow_the_catalog),
        TEST_ON(2, a_node_that_missed_hundreds_of_jobs_joins_again),
    };
    return TEST_MAIN(tests, argc, argv);
}
