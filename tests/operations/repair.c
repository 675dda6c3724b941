/* Repair: healing files, restoring copies, and settling histories that have diverged. */
#include <stdlib.h>

#include "support/cluster.h"

static uint64_t repair(test_rank *me, const char *keep) {
    cairn_health *health = NULL;
    CHECK_OK(me, cairn_repair(me->store, keep, &health, &me->error));
    uint64_t restored = health->restored;
    cairn_free(health);
    check_verifies(me);
    return restored;
}

static void save_two_versions(test_rank *me) {
    start_job(me, "012", NULL);
    test_save(me, 1);
    test_save(me, 2);
}

static void a_sound_store_needs_nothing(test_rank *me) {
    save_two_versions(me);
    size_t files = count_files(".", "");
    CHECK_EQUAL(repair(me, NULL), 0);
    CHECK_EQUAL(count_files(".", ""), files);
    CHECK_STRING(test_log(me, NULL).text, "2 1");
}

static void damaged_files_get_their_own_bytes_back(test_rank *me) {
    static const char *const endings[] = {".chunks", ".table", ".layout"};
    save_two_versions(me);
    test_text path = nth_file(test_format("node%d", me->rank).text, endings[me->rank], 0);
    uint64_t sound = test_tree_hash(path.text);
    flip_bit(path.text, test_tree_bytes(path.text) * 4);
    start_job(me, "120", NULL);
    CHECK_EQUAL(repair(me, NULL), 3);
    CHECK(test_tree_hash(path.text) == sound);
}

static void every_version_regains_its_copies(test_rank *me) {
    save_two_versions(me);
    BETWEEN_CALLS(me, test_remove_tree("node1"));
    start_job(me, "012", NULL);
    CHECK(repair(me, NULL) > 0);
    for (uint64_t version = 1; version <= 2; version++)
        CHECK_EQUAL(count_copies(".", ROWS(me->rank, 3), version), 2);
    if (start_job(me, "12", NULL)) LOAD(me, "@1", 1);
}

static void a_store_can_be_repaired_onto_fewer_directories(test_rank *me) {
    save_two_versions(me);
    if (start_job(me, "20", OPTIONS(cairn_options, .whole_store = true))) {
        repair(me, NULL);
        CHECK_EQUAL(test_info(me).directories, 2);
        CHECK_OK(me, cairn_tag(me->store, "@1", "first", false, &me->error));
    }
    if (start_job(me, "2", NULL)) LOAD(me, "first", 1);
}

static void the_last_copy_is_kept_even_when_it_is_damaged(test_rank *me) {
    save_two_versions(me);
    BETWEEN_CALLS(me, rot_shard(".", ROWS(1, 3), 1));
    BETWEEN_CALLS(me, rot_shard("node0", ROWS(0, 3), 2));
    size_t segments = count_files(".", ".chunks");
    start_job(me, "012", NULL);

    cairn_health *health = NULL;
    CHECK_ALL_FAIL(me, cairn_repair(me->store, NULL, &health, &me->error), CAIRN_DAMAGED, "");
    const cairn_fault *lost = fault_of_kind(health, CAIRN_FAULT_LOST);
    CHECK(lost != NULL && lost->version == 1);
    cairn_free(health);
    CHECK(count_files(".", ".chunks") >= segments);
    CHECK_OK(me, cairn_verify(me->store, "@2", NULL, &me->error));
}

static void rot_tree(const char *path, test_shard shard, uint64_t generation) {
    test_files files = files_holding(path, shard, generation);
    CHECK_EQUAL(files.count, 1);
    flip_bit(files.items[0].path.text, 0);
    free(files.items);
}

static void two_damaged_copies_make_a_sound_one(test_rank *me) {
    test_shard other = test_whole("other", CAIRN_F32, SHAPE(8, 1024));
    for (int in_tree = 0; in_tree <= 1; in_tree++) {
        start_job(me, "01", NULL);
        if (me->rank == 0) test_add(me, other);
        uint64_t iteration = 1 + (uint64_t)in_tree;
        test_save(me, iteration);
        BETWEEN_CALLS(me, rot_shard("node0", ROWS(0, 2), iteration));
        if (in_tree)
            BETWEEN_CALLS(me, rot_tree("node1", other, iteration));
        else
            BETWEEN_CALLS(me, rot_shard("node1", other, iteration));
        CHECK_EQUAL(repair(me, NULL), 2);
        LOAD(me, "latest", iteration);
    }
}

/* Two jobs that each saw only one of two directories: both have a version 2. */
static void fork_history(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 100);
    if (start_job(me, "0", NULL)) {
        test_save(me, 200);
        CHECK_OK(me, cairn_tag(me->store, "latest", "best", false, &me->error));
    }
    if (start_job(me, "1", NULL)) {
        test_save(me, 210);
        test_save(me, 310);
        CHECK_OK(me, cairn_tag(me->store, "latest", "best", false, &me->error));
    }
    start_job(me, "01", NULL);
}

static void diverged_histories_are_refused_and_left_alone(test_rank *me) {
    fork_history(me);
    uint64_t files = test_files_hash(me);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DIVERGED, "node0", "node1",
                   "repair");
    CHECK_ALL_FAIL(me, test_try_save(me, 400, NULL), CAIRN_DIVERGED, "repair");
    CHECK_ALL_FAIL(me, cairn_prune(me->store, NULL, NULL, &me->error), CAIRN_DIVERGED, "repair");
    CHECK_ALL_FAIL(me, cairn_repair(me->store, NULL, NULL, &me->error), CAIRN_DIVERGED, "keep");
    CHECK_ALL_FAIL(me, cairn_repair(me->store, "node7", NULL, &me->error), CAIRN_DIVERGED,
                   "names no directory");
    CHECK(test_files_hash(me) == files);
}

static void check_every_branch_loads(test_rank *me, uint64_t sum_of_iterations) {
    cairn_history *history = NULL;
    CHECK_OK(me,
             cairn_log(me->store, OPTIONS(cairn_log_options, .all = true), &history, &me->error));
    for (size_t i = 0; i < history->count; i++) {
        const cairn_version_info *version = history->items[i];
        LOAD(me, test_format("@%llu", (unsigned long long)version->version).text,
             version->iteration);
        sum_of_iterations -= version->iteration;
    }
    CHECK_EQUAL(sum_of_iterations, 0);
    cairn_free(history);
}

static size_t count_tags(test_rank *me) {
    cairn_history *history = NULL;
    CHECK_OK(me,
             cairn_log(me->store, OPTIONS(cairn_log_options, .all = true), &history, &me->error));
    size_t tags = 0;
    for (size_t i = 0; i < history->count; i++) tags += history->items[i]->tags.count;
    cairn_free(history);
    return tags;
}

static void settle(test_rank *me, const char *keep, uint64_t head, const char *line) {
    fork_history(me);
    repair(me, keep);
    start_job(me, "10", NULL);
    CHECK_STRING(test_log(me, NULL).text, line);
    check_every_branch_loads(me, 100 + 200 + 210 + 310);
    LOAD(me, "best", head);
    CHECK_EQUAL(count_tags(me), 2);
    LOAD(me, "latest", head);
    test_save(me, 400);
    check_every_branch_loads(me, 100 + 200 + 210 + 310 + 400);
}

static void the_shorter_history_can_be_kept_and_the_other_becomes_a_branch(test_rank *me) {
    settle(me, "node0", 200, "200 100");
}

static void the_longer_history_can_be_kept_and_the_other_becomes_a_branch(test_rank *me) {
    settle(me, "node1", 310, "310 210 100");
}

static void a_directory_from_before_the_repair_rejoins_quietly(test_rank *me) {
    fork_history(me);
    BETWEEN_CALLS(me, snapshot("node1", "backup"));
    repair(me, "node0");
    BETWEEN_CALLS(me, snapshot("backup", "node1"));
    start_job(me, "01", NULL);
    LOAD(me, "latest", 200);
}

static void a_version_that_one_history_tagged_and_the_other_pruned_survives(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    test_save(me, 2);
    if (start_job(me, "1", NULL))
        CHECK_OK(me, cairn_tag(me->store, "1", "release", false, &me->error));
    if (start_job(me, "0", OPTIONS(cairn_options, .retention = KEEP_ONE))) test_save(me, 3);
    start_job(me, "01", NULL);
    repair(me, "node0");
    test_save(me, 4);
    LOAD(me, "release", 1);
}

static void versions_whose_only_catalog_is_lost_are_given_up_by_a_repair_alone(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    if (start_job(me, "1", NULL)) {
        test_save(me, 2);
        test_remove_tree("node1/catalogs");
    }
    start_job(me, "01", NULL);
    uint64_t files = test_files_hash(me);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DAMAGED, "node1");
    CHECK_ALL_FAIL(me, test_try_save(me, 3, NULL), CAIRN_DAMAGED, "repair");
    CHECK(test_files_hash(me) == files);
    repair(me, NULL);
    LOAD(me, "latest", 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, a_sound_store_needs_nothing),
        TEST_ON(3, damaged_files_get_their_own_bytes_back),
        TEST_ON(3, every_version_regains_its_copies),
        TEST_ON(3, a_store_can_be_repaired_onto_fewer_directories),
        TEST_ON(3, the_last_copy_is_kept_even_when_it_is_damaged),
        TEST_ON(2, two_damaged_copies_make_a_sound_one),
        TEST_ON(2, diverged_histories_are_refused_and_left_alone),
        TEST_ON(2, the_shorter_history_can_be_kept_and_the_other_becomes_a_branch),
        TEST_ON(2, the_longer_history_can_be_kept_and_the_other_becomes_a_branch),
        TEST_ON(2, a_directory_from_before_the_repair_rejoins_quietly),
        TEST_ON(2, a_version_that_one_history_tagged_and_the_other_pruned_survives),
        TEST_ON(2, versions_whose_only_catalog_is_lost_are_given_up_by_a_repair_alone),
    };
    return TEST_MAIN(tests, argc, argv);
}
