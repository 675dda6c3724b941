/* Versions as a tree: selectors, rollback, tags, notes and conflicts. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/support.h"

#define EVERY_BRANCH OPTIONS(cairn_log_options, .all = true)
#define PEEK OPTIONS(cairn_load_options, .peek = true)

static void start(test_rank *me) {
    test_open(me, NULL);
    test_state_reset(&me->state);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(6, 50)));
    test_add(me, test_whole("b", CAIRN_F32, SHAPE(6)));
}

static void save_hundreds(test_rank *me) {
    start(me);
    for (uint64_t iteration = 100; iteration <= 500; iteration += 100) test_save(me, iteration);
}

static void roll_back(test_rank *me, const char *selector) {
    CHECK_OK(me, cairn_rollback(me->store, selector, NULL, NULL, NULL, &me->error));
}

static void roll_back_and_die(test_rank *me) {
    save_hundreds(me);
    roll_back(me, "300");
    (void)raise(SIGKILL);
}

static void restart_and_save_400_again(test_rank *me) {
    start(me);
    LOAD(me, "latest", 300);
    test_state_fill(&me->state, 401);
    test_save_as_is(me, 400);

    start(me);
    LOAD(me, "latest", 401);
    LOAD(me, "400", 401);
    LOAD(me, "@4", 400);
    LOAD(me, "@5", 500);
    CHECK_ALL_FAIL(me, test_try_load(me, "500", NULL, NULL), CAIRN_NOT_FOUND, "500");
    CHECK_STRING(test_log(me, NULL).text, "400 300 200 100");
    CHECK_STRING(test_log(me, EVERY_BRANCH).text, "400 500 400 300 200 100");
    CHECK_EQUAL(test_version(me, "latest").parent, 3);
    CHECK(!test_version(me, "@4").on_line && test_version(me, "@3").on_line);
}

static void run_doomed_job(void *unused) {
    (void)unused;
    test_run_ranks(2, roll_back_and_die, NULL);
}

static void rollback_survives_a_kill_and_the_old_branch_stays(void **unused) {
    (void)unused;
    int status = 0;
    test_scratch_enter(false);
    pid_t child = fork();
    if (child == 0) {
        test_outcome outcome;
        test_catch(run_doomed_job, NULL, &outcome);
        print_error("%s\n", outcome.message);
        _exit(1);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    test_run_ranks(2, restart_and_save_400_again, NULL);
    test_scratch_leave();
}

static void rollback_refills_the_state_and_can_be_undone(test_rank *me) {
    cairn_report *report = NULL;
    save_hundreds(me);
    CHECK_OK(me, cairn_rollback(me->store, "200", me->state.handle, NULL, &report, &me->error));
    CHECK_HOLDS(me, 200);
    CHECK(report->version == 2 && report->iteration == 200);
    cairn_free(report);
    CHECK_STRING(test_log(me, NULL).text, "200 100");

    roll_back(me, "@5");
    CHECK_STRING(test_log(me, NULL).text, "500 400 300 200 100");
    LOAD(me, "latest", 500);
}

static void a_rollback_that_cannot_load_leaves_the_head(test_rank *me) {
    save_hundreds(me);
    if (me->rank == 1) test_add(me, test_whole("new", CAIRN_F32, SHAPE(2)));
    CHECK_ALL_FAIL(me, cairn_rollback(me->store, "200", me->state.handle, NULL, NULL, &me->error),
                   CAIRN_MISMATCH, "\"new\"");
    CHECK_ALL_FAIL(me, cairn_rollback(me->store, "250", NULL, NULL, NULL, &me->error),
                   CAIRN_NOT_FOUND, "250");
    start(me);
    LOAD(me, "latest", 500);
}

static void the_parent_is_what_was_last_loaded_or_saved(test_rank *me) {
    save_hundreds(me);
    CHECK_OK(me, test_try_load(me, "100", PEEK, NULL));
    test_save(me, 600);
    CHECK_EQUAL(test_version(me, "latest").parent, 5);

    LOAD(me, "200", 200);
    test_save(me, 250);
    CHECK_STRING(test_log(me, NULL).text, "250 200 100");

    start(me);
    test_save(me, 260);
    CHECK_STRING(test_log(me, NULL).text, "260 250 200 100");
}

static void an_earlier_iteration_needs_a_new_root(test_rank *me) {
    save_hundreds(me);
    start(me);
    CHECK_ALL_FAIL(me, test_try_save(me, 1, NULL), CAIRN_INVALID, "500");
    CHECK_OK(me, test_try_save(me, 1, OPTIONS(cairn_save_options, .new_root = true)));
    CHECK_STRING(test_log(me, NULL).text, "1");
    CHECK_EQUAL(test_version(me, "latest").parent, 0);
    LOAD(me, "@5", 500);
}

static void of_equal_iterations_the_newer_answers(test_rank *me) {
    start(me);
    for (uint64_t generation = 1; generation <= 2; generation++) {
        test_state_fill(&me->state, generation);
        test_save_as_is(me, 0);
    }
    test_save(me, UINT64_MAX);
    LOAD(me, "0", 2);
    LOAD(me, "@1", 1);
    LOAD(me, "18446744073709551615", UINT64_MAX);
}

static void best_selectors_skip_nan_prefer_the_newest_and_keep_to_the_line(test_rank *me) {
    const double losses[] = {3, 1, 9, 1, NAN, 9, 0.5};
    start(me);
    for (size_t i = 0; i < COUNT(losses); i++) test_save_loss(me, i + 1, losses[i]);
    LOAD(me, "min:loss", 7);
    roll_back(me, "6");
    test_save(me, 8);
    LOAD(me, "min:loss", 4);
    LOAD(me, "max:loss", 6);
    CHECK_ALL_FAIL(me, test_try_load(me, "min:accuracy", NULL, NULL), CAIRN_NOT_FOUND, "accuracy");
}

static void an_unknown_selector_names_the_nearest_versions(test_rank *me) {
    save_hundreds(me);
    CHECK_OK(me, cairn_tag(me->store, "200", "release", false, &me->error));
    CHECK_ALL_FAIL(me, test_try_load(me, "350", NULL, NULL), CAIRN_NOT_FOUND, "350", "300", "400");
    CHECK_ALL_FAIL(me, test_try_load(me, "@9", NULL, NULL), CAIRN_NOT_FOUND, "@9", "@5");
    CHECK_ALL_FAIL(me, test_try_load(me, "relase", NULL, NULL), CAIRN_NOT_FOUND, "release");
    CHECK_HOLDS(me, TEST_BLANK);

    const char *const *malformed =
        WORDS("", "@", "@x", "-1", "3x", "1e2", "min:", "mean:loss", "18446744073709551616");
    for (; *malformed; malformed++) {
        test_context("\"%s\"", *malformed);
        CHECK_ALL_FAIL(me, test_try_load(me, *malformed, NULL, NULL), CAIRN_INVALID, *malformed);
    }
}

static void a_tag_names_one_version_until_moved_or_removed(test_rank *me) {
    save_hundreds(me);
    CHECK_OK(me, cairn_tag(me->store, "200", "v1.0-rc", false, &me->error));
    CHECK_ALL_FAIL(me, cairn_tag(me->store, "300", "v1.0-rc", false, &me->error), CAIRN_CONFLICT,
                   "v1.0-rc");
    start(me);
    LOAD(me, "v1.0-rc", 200);
    CHECK_OK(me, cairn_tag(me->store, "300", "v1.0-rc", true, &me->error));
    LOAD(me, "v1.0-rc", 300);
    CHECK_OK(me, test_try_save(me, 600, OPTIONS(cairn_save_options, .tag = "v1.0-rc")));
    LOAD(me, "v1.0-rc", 600);
    CHECK_EQUAL(test_version(me, "@3").tags.count, 0);

    CHECK_OK(me, cairn_untag(me->store, "v1.0-rc", &me->error));
    CHECK_ALL_FAIL(me, test_try_load(me, "v1.0-rc", NULL, NULL), CAIRN_NOT_FOUND, "v1.0-rc");
    CHECK_ALL_FAIL(me, cairn_untag(me->store, "v1.0-rc", &me->error), CAIRN_NOT_FOUND, "v1.0-rc");
    for (const char *const *bad = WORDS("", "1st", "a:b", "a b", "latest", "clean"); *bad; bad++)
        CHECK_ALL_FAIL(me, cairn_tag(me->store, NULL, *bad, false, &me->error), CAIRN_INVALID,
                       *bad);
}

static void a_version_records_rank_0s_account_of_it(test_rank *me) {
    const cairn_metric metrics[] = {{"loss", 2.5 + me->rank}, {"lr", -INFINITY}};
    cairn_history *history = NULL;
    time_t before = time(NULL);
    start(me);
    CHECK_OK(me,
             test_try_save(me, 7,
                           OPTIONS(cairn_save_options, .metrics = metrics, .metric_count = 2,
                                   .note = me->rank ? "other" : "warm-up\ndone", .tag = "zeta")));
    CHECK_OK(me, cairn_tag(me->store, "7", "alpha", false, &me->error));

    start(me);
    CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
    const cairn_version_info *version = history->items[0];
    CHECK(version->version == 1 && version->parent == 0 && version->iteration == 7);
    CHECK(version->is_head && version->on_line && version->has_data && version->clean);
    CHECK(version->ranks == 2 && version->copies == 2 && version->metric_count == 2);
    CHECK_BETWEEN(version->time, before, time(NULL) + 1);
    CHECK_EQUAL(version->logical_bytes, (6 * 50 + 6) * 4);
    CHECK_BETWEEN(version->stored_bytes, version->logical_bytes, test_tree_bytes("node0"));
    CHECK_STRING(version->metrics[0].name, "loss");
    CHECK(version->metrics[0].value == 2.5 && version->metrics[1].value == -INFINITY);
    CHECK_STRING(version->note, "warm-up\ndone");
    CHECK_STRING(test_join(version->tags).text, "alpha zeta");
    cairn_free(history);

    for (int round = 0; round < 2; round++) {
        const char *note = round ? NULL : "diverged later";
        CHECK_OK(me, cairn_annotate(me->store, "@1", note, &me->error));
        start(me);
        CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
        CHECK_STRING(history->items[0]->note, note);
        cairn_free(history);
    }
}

static void the_log_filters_by_iteration_and_metric(test_rank *me) {
    start(me);
    test_save(me, 5);
    for (uint64_t i = 1; i <= 5; i++) test_save_loss(me, 10 * i, i == 2 ? NAN : (double)i);
#define FILTERED(...) test_log(me, OPTIONS(cairn_log_options, __VA_ARGS__)).text
    CHECK_STRING(FILTERED(.first_iteration = &(uint64_t){20}, .last_iteration = &(uint64_t){40}),
                 "40 30 20");
    CHECK_STRING(FILTERED(.last_iteration = &(uint64_t){0}), "");
    CHECK_STRING(FILTERED(.metric = "loss"), "50 40 30 20 10");
    CHECK_STRING(FILTERED(.metric = "loss", .above = &(double){1}, .below = &(double){5}), "40 30");
    CHECK_STRING(
        FILTERED(.metric = "loss", .below = &(double){4}, .first_iteration = &(uint64_t){11}),
        "30");
    CHECK_STRING(FILTERED(.metric = "accuracy"), "");
}

/* What an operator's shell would do, on both nodes, while the job waits. */
static void from_the_shell(test_rank *me, const char *rollback_to, const char *tag) {
    test_barrier(me);
    if (me->rank == 0) {
        cairn_store *shell = NULL;
        const cairn_options *options = OPTIONS(cairn_options, .directories = WORDS("node1"),
                                               .directory_count = 1, .whole_store = true);
        CHECK_OK(me, cairn_open("node0", options, &shell, &me->error));
        if (rollback_to)
            CHECK_OK(me, cairn_rollback(shell, rollback_to, NULL, NULL, NULL, &me->error));
        if (tag) CHECK_OK(me, cairn_tag(shell, "latest", tag, false, &me->error));
        CHECK_OK(me, cairn_close(shell, &me->error));
    }
    test_barrier(me);
}

static void a_job_whose_head_was_moved_must_load_before_it_saves(test_rank *me) {
    save_hundreds(me);
    from_the_shell(me, "300", NULL);
    uint64_t files = test_files_hash(me);
    CHECK_ALL_FAIL(me, test_try_save(me, 600, NULL), CAIRN_CONFLICT, "");
    CHECK_OK(me, cairn_refresh(me->store, &me->error));
    CHECK_OK(me, test_try_load(me, "latest", PEEK, NULL));
    CHECK_ALL_FAIL(me, test_try_save(me, 600, NULL), CAIRN_CONFLICT, "");
    CHECK_EQUAL(test_files_hash(me), files);

    LOAD(me, "latest", 300);
    test_save(me, 400);
    CHECK_STRING(test_log(me, NULL).text, "400 300 200 100");
}

static void a_tag_from_the_shell_is_no_conflict_and_is_kept(test_rank *me) {
    save_hundreds(me);
    from_the_shell(me, NULL, "good");
    test_save(me, 600);
    LOAD(me, "good", 500);
}

static void the_log_is_as_of_the_last_collective_call(test_rank *me) {
    save_hundreds(me);
    from_the_shell(me, "200", NULL);
    CHECK_EQUAL(test_info(me).head, 5);
    CHECK_OK(me, cairn_refresh(me->store, &me->error));
    CHECK_STRING(test_log(me, NULL).text, "200 100");
}

static void two_jobs_that_both_found_the_store_empty_do_not_mix(test_rank *me) {
    cairn_store *other = NULL;
    start(me);
    CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_EMPTY, "");
    CHECK_OK(me, cairn_open("node0", NULL, &other, &me->error));
    CHECK_OK(me, cairn_save(other, 1, me->state.handle, NULL, &me->error));
    CHECK_OK(me, cairn_close(other, &me->error));
    CHECK_REFUSED(me, test_try_save(me, 2, NULL), CAIRN_CONFLICT, "");
}

static void a_tool_does_not_change_a_part_of_a_store(test_rank *me) {
    save_hundreds(me);
    if (!test_restart(me, 1)) return;
    uint64_t files = test_files_hash(me);
    test_open(me, OPTIONS(cairn_options, .whole_store = true));
    CHECK(test_info(me).directories == 2 && test_info(me).visible == 1);
    CHECK(cairn_rollback(me->store, "100", NULL, NULL, NULL, NULL) != CAIRN_OK);
    CHECK(cairn_tag(me->store, "100", "first", false, NULL) != CAIRN_OK);
    CHECK_EQUAL(test_files_hash(me), files);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rollback_survives_a_kill_and_the_old_branch_stays),
        TEST_ON(2, rollback_refills_the_state_and_can_be_undone),
        TEST_ON(2, a_rollback_that_cannot_load_leaves_the_head),
        TEST_ON(2, the_parent_is_what_was_last_loaded_or_saved),
        TEST_ON(2, an_earlier_iteration_needs_a_new_root),
        TEST_ON(1, of_equal_iterations_the_newer_answers),
        TEST_ON(2, best_selectors_skip_nan_prefer_the_newest_and_keep_to_the_line),
        TEST_ON(2, an_unknown_selector_names_the_nearest_versions),
        TEST_ON(2, a_tag_names_one_version_until_moved_or_removed),
        TEST_ON(2, a_version_records_rank_0s_account_of_it),
        TEST_ON(1, the_log_filters_by_iteration_and_metric),
        TEST_ON(2, a_job_whose_head_was_moved_must_load_before_it_saves),
        TEST_ON(2, a_tag_from_the_shell_is_no_conflict_and_is_kept),
        TEST_ON(2, the_log_is_as_of_the_last_collective_call),
        TEST_ON(1, two_jobs_that_both_found_the_store_empty_do_not_mix),
        TEST_ON(2, a_tool_does_not_change_a_part_of_a_store),
    };
    return TEST_MAIN(tests, argc, argv);
}
