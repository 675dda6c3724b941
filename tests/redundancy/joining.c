/* Which folders may join a store, and what a save that is refused leaves in them. */
#include <stdio.h>
#include <sys/stat.h>

#include "support/cluster.h"

static void make_folder_with_log(const char *path) {
    test_remove_tree(path);
    CHECK(mkdir(path, 0777) == 0);
    test_write_file(test_format("%s/train.log", path).text, "step 1\n", 7);
}

static void a_log_file_does_not_keep_a_new_node_out(test_rank *me) {
    start_job(me, "012", NULL);
    test_save(me, 1);
    BETWEEN_CALLS(me, make_folder_with_log("node2"));
    start_job(me, "012", NULL);
    LOAD(me, "latest", 1);
    test_save(me, 2);
    check_verifies(me);
    CHECK(test_exists("node2/train.log") && count_files("node2", ".chunks") > 0);
}

static void log_files_do_not_keep_new_nodes_from_their_archive(test_rank *me) {
    const cairn_options *options = OPTIONS(cairn_options, .archive = "archive", .archive_every = 1);
    start_job(me, "01", options);
    test_save(me, 1);
    make_folder_with_log(test_format("node%d", 2 + me->rank).text);
    start_job(me, "23", options);
    LOAD(me, "latest", 1);
    test_save(me, 2);
}

static void a_folder_of_other_files_begins_no_store(test_rank *me) {
    BETWEEN_CALLS(me, make_folder_with_log("node1"));
    CHECK_ALL_FAIL(me, test_try_open(me, me->rank ? "node1" : "node0", NULL), CAIRN_NOT_A_STORE,
                   "train.log");
}

static void the_folder_above_a_store_does_not_join_it(test_rank *me) {
    test_open_at(me, me->rank ? "above/node" : "node", NULL);
    test_add_rows(me, WEIGHTS);
    test_save(me, 1);
    CHECK_ALL_FAIL(me, test_try_open(me, me->rank ? "above" : "node", NULL), CAIRN_NOT_A_STORE,
                   "did you mean");
}

static void a_save_does_not_make_the_folder_of_a_moved_store_again(test_rank *me) {
    test_open_at(me, "runs/seven", NULL);
    test_add_rows(me, WEIGHTS);
    test_save(me, 1);
    BETWEEN_CALLS(me, CHECK(rename("runs", "moved") == 0));
    CHECK_ALL_FAIL(me, test_try_save(me, 2, NULL), CAIRN_CONFLICT, "deleted");
    CHECK(!test_exists("runs/seven"));
    if (me->ranks == 1) CHECK(!test_exists("runs"));
}

static void a_refused_first_save_leaves_no_store(test_rank *me) {
    BETWEEN_CALLS(me, CHECK(mkdir("node0", 0777) == 0));
    start_job(me, "01", COPIES(3));
    CHECK_ALL_FAIL(me, test_try_save(me, 1, NULL), CAIRN_INVALID, "3 copies");
    CHECK(test_exists("node0") && !test_exists("node1"));
    CHECK_EQUAL(count_files(".", ""), 0);
}

static void a_refused_save_brings_in_no_directory(test_rank *me) {
    if (start_job(me, "0", NULL)) test_save(me, 5);
    start_job(me, "01", NULL);
    uint64_t before = test_files_hash(me);
    CHECK_ALL_FAIL(me, test_try_save(me, 4, NULL), CAIRN_INVALID, "later");
    CHECK(!test_exists("node1"));
    CHECK_EQUAL(test_files_hash(me), before);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, a_log_file_does_not_keep_a_new_node_out),
        TEST_ON(2, log_files_do_not_keep_new_nodes_from_their_archive),
        TEST_ON(2, a_folder_of_other_files_begins_no_store),
        TEST_ON(2, the_folder_above_a_store_does_not_join_it),
        TEST_ON(1, a_save_does_not_make_the_folder_of_a_moved_store_again),
        TEST_ON(3, a_save_does_not_make_the_folder_of_a_moved_store_again),
        TEST_ON(2, a_refused_first_save_leaves_no_store),
        TEST_ON(2, a_refused_save_brings_in_no_directory),
    };
    return TEST_MAIN(tests, argc, argv);
}
