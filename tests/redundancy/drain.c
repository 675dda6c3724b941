/* Shrinking a job on purpose. Each test deletes what it has drained, and loads from the rest. */
#include "support/cluster.h"

static cairn_status try_drain(test_rank *me, const char *const *names) {
    size_t count = 0;
    while (names != NULL && names[count] != NULL) count++;
    return cairn_drain(me->store, names, count, &me->error);
}

static void lose(test_rank *me, int ranks, const char *const *paths) {
    test_restart(me, ranks);
    for (; *paths != NULL; paths++) BETWEEN_CALLS(me, test_remove_tree(*paths));
}

/* Iteration 3 refers to the segments of 2, which is pruned. */
static void save_history(test_rank *me) {
    CHECK_OK(me, test_try_save(me, 1, OPTIONS(cairn_save_options, .tag = "first")));
    test_save(me, 2);
    save_unchanged(me, 3);
    CHECK_OK(me, try_prune(me, 1));
}

static void check_history(test_rank *me) {
    LOAD(me, "first", 1);
    LOAD(me, "latest", 2);
    CHECK_EQUAL(test_version(me, "2").iteration, 2);
}

static void half_of_a_job_leaves_with_the_only_copies(test_rank *me) {
    start_job(me, "0123", COPIES(1));
    save_history(me);
    test_text own = test_format("node%d", me->rank);
    CHECK_OK(me, try_drain(me, me->rank % 2 == 0 ? WORDS(own.text) : NULL));
    CHECK_EQUAL(test_info(me).directories, 2);
    expect_no_warning(me);
    lose(me, 4, WORDS("node0", "node2"));
    if (!start_job(me, "13", COPIES(1))) return;
    check_history(me);
    check_verifies(me);
    test_save(me, 4);
    expect_no_warning(me);
}

static void those_that_stay_have_every_copy_in_two_domains(test_rank *me) {
    const char *const domains[] = {"left", "left", "right", "gone", "gone"};
    start_job(me, "01234", OPTIONS(cairn_options, .domain = domains[me->rank]));
    save_history(me);
    CHECK_OK(me, try_drain(me, WORDS("node3", "node4")));
    lose(me, 5, WORDS("node3", "node4", "node0", "node1"));
    if (start_job(me, "2", NULL)) check_history(me);
}

static void a_drain_says_when_too_few_stay_for_the_copies(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    CHECK_OK(me, try_drain(me, WORDS("node0")));
    CHECK_CONTAINS(expect_warning(me).text, "from 2 to 1");
}

static void rot_in_a_copy_that_stays_is_mended_from_the_one_that_leaves(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    BETWEEN_CALLS(me, rot_shard("node0", ROWS(1, 2), 1));
    CHECK_OK(me, try_drain(me, WORDS("node1")));
    lose(me, 2, WORDS("node1"));
    if (start_job(me, "0", NULL)) LOAD(me, "latest", 1);
}

static void a_directory_with_the_last_remains_of_a_file_may_not_leave(test_rank *me) {
    start_job(me, "01", COPIES(1));
    test_save(me, 1);
    BETWEEN_CALLS(me, rot_shard("node1", ROWS(1, 2), 1));
    CHECK_ALL_FAIL(me, try_drain(me, WORDS("node1")), CAIRN_DAMAGED, "node1", "no sound copy");
    CHECK_EQUAL(test_info(me).directories, 2);
}

static void a_wrong_request_changes_nothing(test_rank *me) {
    start_job(me, "01", NULL);
    CHECK_ALL_FAIL(me, try_drain(me, WORDS("node1")), CAIRN_EMPTY, "no version");
    test_save(me, 1);
    uint64_t before = test_files_hash(me);
    CHECK_ALL_FAIL(me, try_drain(me, NULL), CAIRN_INVALID, "no directory was named");
    CHECK_ALL_FAIL(me, try_drain(me, WORDS("node0", "node1")), CAIRN_INVALID, "would stay");
    CHECK_ALL_FAIL(me, try_drain(me, WORDS("node1", "typo")), CAIRN_INVALID, "typo");
    CHECK_ALL_FAIL(me, try_drain(me, WORDS("host:no such")), CAIRN_INVALID, "host:no such");
    CHECK_ALL_FAIL(me, cairn_drain(me->store, NULL, (size_t)me->rank, &me->error), CAIRN_INVALID,
                   "NULL");
    CHECK_EQUAL(test_files_hash(me), before);
}

static void a_drained_directory_that_is_used_again_joins_again(test_rank *me) {
    start_job(me, "012", NULL);
    test_save(me, 1);
    CHECK_OK(me, try_drain(me, WORDS("node2")));
    if (start_job(me, "01", NULL)) test_save(me, 2);
    start_job(me, "012", NULL);
    LOAD(me, "latest", 2);
    test_save(me, 3);
    CHECK_EQUAL(test_info(me).directories, 3);
    check_verifies(me);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(4, half_of_a_job_leaves_with_the_only_copies),
        TEST_ON(5, those_that_stay_have_every_copy_in_two_domains),
        TEST_ON(2, a_drain_says_when_too_few_stay_for_the_copies),
        TEST_ON(2, rot_in_a_copy_that_stays_is_mended_from_the_one_that_leaves),
        TEST_ON(2, a_directory_with_the_last_remains_of_a_file_may_not_leave),
        TEST_ON(2, a_wrong_request_changes_nothing),
        TEST_ON(3, a_drained_directory_that_is_used_again_joins_again),
    };
    return TEST_MAIN(tests, argc, argv);
}
