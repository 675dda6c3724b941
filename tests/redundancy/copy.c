/* Partner copies, failure domains, and restarting after directories are lost. */
#include "support/cluster.h"

static void lose_node(int node) {
    test_remove_tree(test_format("node%d", node).text);
}

static void save_on(test_rank *me, const char *nodes, unsigned copies, uint64_t iteration) {
    if (start_job(me, nodes, COPIES(copies))) test_save(me, iteration);
    test_restart(me, 4);
}

static void each_segment_lies_in_as_many_directories_as_asked(test_rank *me) {
    for (unsigned copies = 0; copies <= 4; copies++) {
        save_on(me, "0123", copies, 1 + copies);
        CHECK_EQUAL(count_copies(".", ROWS(me->rank, 4), 1 + copies), copies ? copies : 2);
        CHECK_EQUAL(
            count_copies(test_format("node%d", me->rank).text, ROWS(me->rank, 4), 1 + copies), 1);
    }
}

static void copies_are_spread_evenly(test_rank *me) {
    save_on(me, "0123", 2, 1);
    CHECK_EQUAL(count_files(test_format("node%d", me->rank).text, ".chunks"), 2);
}

/* Neighbouring ranks share a host, so that the next rank is the wrong partner for half of them. */
static void a_copy_leaves_its_failure_domain(test_rank *me) {
    const char *rack = me->rank < 2 ? "left" : "right";
    test_open_at(me, test_format("%s/node%d", rack, me->rank).text,
                 OPTIONS(cairn_options, .domain = rack));
    test_add_rows(me, WEIGHTS);
    test_save(me, 1);
    CHECK_EQUAL(count_copies("left", ROWS(me->rank, 4), 1), 1);
    CHECK_EQUAL(count_copies("right", ROWS(me->rank, 4), 1), 1);
}

static void one_failure_domain_still_gets_two_directories(test_rank *me) {
    start_job(me, "0123", OPTIONS(cairn_options, .domain = "the only host"));
    test_save(me, 1);
    CHECK_EQUAL(count_copies(".", ROWS(me->rank, 4), 1), 2);
}

static void more_copies_than_directories_are_refused(test_rank *me) {
    if (!test_restart(me, 3)) return;
    cairn_status status = test_try_open(me, me->rank ? "node1" : "node0", COPIES(3));
    test_add_rows(me, WEIGHTS);
    if (status == CAIRN_OK) status = test_try_save(me, 1, NULL);
    CHECK_ALL_FAIL(me, status, CAIRN_INVALID, "3 copies");
    CHECK_EQUAL(count_files(".", ".chunks"), 0);
}

static void a_default_that_falls_to_one_copy_is_a_warning(test_rank *me) {
    save_on(me, "01", 0, 1);
    if (!start_job(me, "0", NULL)) return;
    test_save(me, 2);
    CHECK_CONTAINS(expect_warning(me).text, "cop");
    CHECK_EQUAL(test_version(me, "latest").copies, 1);
}

static void any_one_of_four_directories_may_be_replaced(test_rank *me) {
    save_on(me, "0123", 2, 1);
    for (int node = 0; node < 4; node++) {
        BETWEEN_CALLS(me, lose_node(node));
        start_job(me, "0123", NULL);
        LOAD(me, "latest", 1);

        /* The same bytes again: all but the new node's share are references to old segments. */
        save_unchanged(me, 1);
        CHECK_OK(me, cairn_verify(me->store, "latest", NULL, &me->error));
        CHECK(count_copies(".", ROWS(me->rank, 4), 1) >= 2);
    }
}

static void any_two_of_four_may_go_with_three_copies(test_rank *me) {
    static const char *const survivors[] = {"01", "20", "03", "21", "13", "32"};
    save_on(me, "0123", 3, 1);
    for (size_t i = 0; i < COUNT(survivors); i++) {
        if (start_job(me, survivors[i], NULL)) LOAD(me, "latest", 1);
    }
}

static void a_job_shrinks_onto_the_survivors_and_is_safe_again(test_rank *me) {
    save_on(me, "0123", 2, 1);
    if (start_job(me, "310", NULL)) {
        LOAD(me, "latest", 1);
        test_save(me, 2);
        CHECK_EQUAL(test_info(me).directories, 3);
    }
    if (start_job(me, "03", NULL)) LOAD(me, "latest", 2);
}

static void with_one_copy_the_error_names_what_is_lost(test_rank *me) {
    save_on(me, "0123", 1, 100);
    BETWEEN_CALLS(me, lose_node(2));
    start_job(me, "0123", NULL);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DAMAGED, "weights",
                   "iteration 100", "rank 2", "3 of the store");
    CHECK(!me->error.buffers_changed);
    CHECK_HOLDS(me, TEST_BLANK);

    cairn_health *health = find_faults(me, NULL);
    const cairn_fault *fault = fault_of_kind(health, CAIRN_FAULT_LOST);
    CHECK(fault != NULL && fault->version == 1);
    cairn_free(health);
}

static void what_is_still_there_can_be_read_from_a_version_that_is_not_whole(test_rank *me) {
    save_on(me, "0123", 1, 1);
    if (!test_restart(me, 1)) return;
    test_open_node(me, 3, NULL);
    test_add(me, ROWS(3, 4));
    LOAD(me, "@1", 1);
}

static void a_rollback_refuses_a_version_that_is_not_whole(test_rank *me) {
    save_on(me, "0123", 1, 1);
    save_on(me, "0123", 2, 2);
    BETWEEN_CALLS(me, lose_node(1));
    start_job(me, "0123", NULL);
    CHECK_ALL_FAIL(me, cairn_rollback(me->store, "@1", NULL, NULL, NULL, &me->error), CAIRN_DAMAGED,
                   "");
    LOAD(me, "latest", 2);
}

static void a_tool_changes_nothing_unless_it_sees_the_whole_store(test_rank *me) {
    save_on(me, "012", 3, 1);
    save_on(me, "012", 3, 2);
    if (!start_job(me, "01", OPTIONS(cairn_options, .whole_store = true))) return;
    uint64_t files = test_files_hash(me);
    CHECK(cairn_rollback(me->store, "@1", NULL, NULL, NULL, &me->error) != CAIRN_OK);
    CHECK_CONTAINS(me->error.message, "2 of the store", "repair");
    CHECK(cairn_tag(me->store, "@1", "first", false, &me->error) != CAIRN_OK);
    CHECK(cairn_prune(me->store, NULL, NULL, &me->error) != CAIRN_OK);
    CHECK(test_files_hash(me) == files);
}

static void a_partners_copy_that_was_cut_short_is_made_again(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    BETWEEN_CALLS(me, cut_segments("node1"));
    save_unchanged(me, 2);
    if (start_job(me, "1", NULL)) LOAD(me, "2", 1);
}

static void a_load_that_sees_too_few_directories_says_that_it_may_be_stale(test_rank *me) {
    save_on(me, "0123", 2, 1);
    if (!test_restart(me, 1)) return;
    test_open(me, NULL);
    test_add(me, ROWS(0, 4));
    LOAD(me, "latest", 1);
    CHECK_CONTAINS(expect_warning(me).text, "stale");
}

static void a_directory_that_was_copied_to_every_node_loads(test_rank *me) {
    if (start_job(me, "9", NULL)) test_save(me, 1);
    test_restart(me, 7);
    test_copy_tree("node9", test_format("node%d", me->rank).text);
    start_job(me, "0123456", NULL);
    LOAD(me, "latest", 1);
    BETWEEN_CALLS(me, rot_shard("node0", WEIGHTS, 1));
    start_job(me, "0123456", NULL);
    LOAD(me, "latest", 1);
    test_save(me, 2);
    CHECK_EQUAL(test_info(me).directories, 7);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(4, each_segment_lies_in_as_many_directories_as_asked),
        TEST_ON(4, copies_are_spread_evenly),
        TEST_ON(4, a_copy_leaves_its_failure_domain),
        TEST_ON(4, one_failure_domain_still_gets_two_directories),
        TEST_ON(4, more_copies_than_directories_are_refused),
        TEST_ON(4, a_default_that_falls_to_one_copy_is_a_warning),
        TEST_ON(4, any_one_of_four_directories_may_be_replaced),
        TEST_ON(4, any_two_of_four_may_go_with_three_copies),
        TEST_ON(4, a_job_shrinks_onto_the_survivors_and_is_safe_again),
        TEST_ON(4, with_one_copy_the_error_names_what_is_lost),
        TEST_ON(4, what_is_still_there_can_be_read_from_a_version_that_is_not_whole),
        TEST_ON(4, a_rollback_refuses_a_version_that_is_not_whole),
        TEST_ON(4, a_tool_changes_nothing_unless_it_sees_the_whole_store),
        TEST_ON(2, a_partners_copy_that_was_cut_short_is_made_again),
        TEST_ON(4, a_load_that_sees_too_few_directories_says_that_it_may_be_stale),
        TEST_ON(7, a_directory_that_was_copied_to_every_node_loads),
    };
    return TEST_MAIN(tests, argc, argv);
}
