/* What counts as a copy, where copies go when hosts come and go, and what a load says of them. */
#include <sys/stat.h>

#include "support/cluster.h"

/* Start a job with a rank for each word, which is its directory. The first letter is its host. */
static bool start_on(test_rank *me, const char *const *directories, uint64_t keep_last) {
    int ranks = 0;
    while (directories[ranks] != NULL) ranks++;
    if (!test_restart(me, ranks)) return false;
    const char host[] = {directories[me->rank][0], '\0'};
    cairn_retention *retention = OPTIONS(cairn_retention, .keep_last = keep_last);
    test_open_at(me, directories[me->rank],
                 OPTIONS(cairn_options, .domain = host, .retention = keep_last ? retention : NULL));
    test_add_rows(me, WEIGHTS);
    return true;
}

static void lose(test_rank *me, int ranks, const char *path) {
    test_restart(me, ranks);
    BETWEEN_CALLS(me, test_remove_tree(path));
}

static void old_versions_spread_to_a_host_that_joins(test_rank *me) {
    start_on(me, WORDS("a/1", "a/2", "b/1", "b/2"), 0);
    test_save(me, 1);
    lose(me, 4, "b");
    if (start_on(me, WORDS("a/1", "a/2"), 0)) test_save(me, 2);
    start_on(me, WORDS("a/1", "a/2", "c/1", "c/2"), 0);
    test_save(me, 3);
    lose(me, 4, "a");
    if (!start_on(me, WORDS("c/1", "c/2"), 0)) return;
    for (uint64_t i = 1; i <= 3; i++) LOAD(me, test_format("%d", (int)i).text, i);
}

/* As when volumes follow their pods to other hosts. The directories stay the same. */
static void old_versions_spread_when_directories_change_hosts(test_rank *me) {
    start_job(me, "0123", OPTIONS(cairn_options, .domain = "one host"));
    test_save(me, 1);
    start_job(me, "0123", OPTIONS(cairn_options, .domain = me->rank < 2 ? "left" : "right"));
    test_save(me, 2);
    lose(me, 4, "node0");
    lose(me, 4, "node1");
    if (!start_job(me, "23", NULL)) return;
    LOAD(me, "1", 1);
}

static void a_load_says_when_redundancy_is_gone(test_rank *me) {
    start_job(me, "0123", NULL);
    test_save(me, 1);
    LOAD(me, "latest", 1);
    expect_no_warning(me);
    lose(me, 4, "node2");
    start_job(me, "0123", NULL);
    LOAD(me, "latest", 1);
    CHECK_CONTAINS(expect_warning(me).text, "iteration 1", "no redundancy", "1 of the 2");

    test_save(me, 2);
    start_job(me, "0123", NULL);
    LOAD(me, "1", 1);
    expect_no_warning(me);
}

static void a_load_says_when_one_of_three_copies_is_gone(test_rank *me) {
    start_job(me, "012", COPIES(3));
    test_save(me, 1);
    BETWEEN_CALLS(me, test_remove_tree(nth_file("node1", ".chunks", 0).text));
    LOAD(me, "latest", 1);
    CHECK_CONTAINS(expect_warning(me).text, "short of copies", "2 of the 3");
}

static bool has_linked_segment(const char *directory) {
    bool has = false;
    for (size_t i = 0; i < count_files(directory, ".chunks"); i++) {
        struct stat status;
        has |= stat(nth_file(directory, ".chunks", i).text, &status) == 0 && status.st_nlink > 1;
    }
    return has;
}

/* snapshot() copies as `cp -al` does, so the two directories also have one lock file. */
static void hard_links_are_one_copy_until_a_save_makes_another(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    test_restart(me, 2);
    BETWEEN_CALLS(me, snapshot("node0", "node1"));
    start_job(me, "01", NULL);
    LOAD(me, "latest", 1);
    CHECK_CONTAINS(expect_warning(me).text, "no redundancy");
    test_save(me, 2);
    CHECK(!has_linked_segment("node0") && !has_linked_segment("node1"));
    check_verifies(me);
    for (const char *const *node = WORDS("0", "1"); *node != NULL; node++) {
        if (!start_job(me, *node, NULL)) continue;
        LOAD(me, "1", 1);
        LOAD(me, "2", 2);
    }
}

static void link_segments(const char *from, const char *to) {
    for (size_t i = 0; i < count_files(from, ".chunks"); i++)
        snapshot(nth_file(from, ".chunks", i).text, nth_file(to, ".chunks", i).text);
}

/* As a tool does that saves space by linking equal files. */
static void segments_that_were_linked_are_a_fault_that_repair_mends(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    BETWEEN_CALLS(me, link_segments("node0", "node1"));
    cairn_health *health = find_faults(me, NULL);
    CHECK(fault_of_kind(health, CAIRN_FAULT_SHORT) != NULL);
    cairn_free(health);
    CHECK_OK(me, cairn_repair(me->store, NULL, NULL, &me->error));
    CHECK(!has_linked_segment("node0"));
}

/* A scrub comes with a job's first save that refers to older segments, and with every eighth. */
static void rot_in_a_partners_copy_is_not_inherited_for_ever(test_rank *me) {
    start_on(me, WORDS("a", "b"), 1);
    test_save(me, 1);
    save_unchanged(me, 2);
    BETWEEN_CALLS(me, rot_shard("b", ROWS(0, 2), 1));
    for (uint64_t iteration = 3; iteration < 3 + 8; iteration++) save_unchanged(me, iteration);
    CHECK_CONTAINS(expect_warning(me).text, "/b/", "damaged");
    check_verifies(me);
    lose(me, 2, "a");
    if (start_on(me, WORDS("b"), 1)) LOAD(me, "latest", 1);
}

static void rot_is_found_by_jobs_that_save_only_once(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    BETWEEN_CALLS(me, rot_shard("node1", ROWS(0, 2), 1));
    start_job(me, "01", NULL);
    test_state_fill(&me->state, 1);
    save_unchanged(me, 2);
    check_verifies(me);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(4, old_versions_spread_to_a_host_that_joins),
        TEST_ON(4, old_versions_spread_when_directories_change_hosts),
        TEST_ON(4, a_load_says_when_redundancy_is_gone),
        TEST_ON(3, a_load_says_when_one_of_three_copies_is_gone),
        TEST_ON(2, hard_links_are_one_copy_until_a_save_makes_another),
        TEST_ON(2, segments_that_were_linked_are_a_fault_that_repair_mends),
        TEST_ON(2, rot_in_a_partners_copy_is_not_inherited_for_ever),
        TEST_ON(2, rot_is_found_by_jobs_that_save_only_once),
    };
    return TEST_MAIN(tests, argc, argv);
}
