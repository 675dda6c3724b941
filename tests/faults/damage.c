/* Loading around damage, and what verify says of it. */
#include <stdlib.h>
#include <unistd.h>

#include "support/cluster.h"

static void save_two_versions(test_rank *me, unsigned copies) {
    start_job(me, "012", COPIES(copies));
    test_save(me, 100);
    test_save(me, 200);
}

static void rot_files(const char *path, const char *ending) {
    test_files files = files_ending(path, ending);
    CHECK(files.count > 0);
    for (size_t i = 0; i < files.count; i++)
        flip_bit(files.items[i].path.text, files.items[i].bytes * 4);
    free(files.items);
}

static void check_falls_back(test_rank *me, uint64_t iteration, const char *cause) {
    cairn_report *report = NULL;
    CHECK_OK(me, test_try_load(me, "latest", NULL, &report));
    CHECK_HOLDS(me, iteration);
    CHECK_EQUAL(report->iteration, iteration);
    CHECK_CONTAINS(report->fallback, cause);
    expect_warning(me);
    cairn_free(report);
}

static void a_rotten_chunk_is_met_from_its_partner(test_rank *me) {
    save_two_versions(me, 2);
    BETWEEN_CALLS(me, rot_shard("node1", ROWS(1, 3), 200));
    start_job(me, "012", NULL);
    cairn_report *report = NULL;
    CHECK_OK(me, test_try_load(me, "latest", NULL, &report));
    CHECK_HOLDS(me, 200);
    CHECK_STRING(report->fallback, NULL);
    cairn_free(report);
    test_text warning = expect_warning(me);
    if (me->rank == 1) CHECK_CONTAINS(warning.text, "node1");
}

static void a_sound_store_gives_no_warning(test_rank *me) {
    save_two_versions(me, 2);
    start_job(me, "201", NULL);
    LOAD(me, "latest", 200);
    test_save(me, 300);
    check_verifies(me);
    expect_no_warning(me);
}

/* Both copies of one segment are damaged, but not in the same chunk. */
static void a_version_is_pieced_together_from_two_damaged_copies(test_rank *me) {
    test_shard other = test_split(test_whole("other", CAIRN_F32, SHAPE(24, 1024)), 0, me->rank, 2);
    start_job(me, "01", NULL);
    test_add(me, other);
    test_save(me, 1);
    BETWEEN_CALLS(me, rot_shard("node0", ROWS(0, 2), 1));
    BETWEEN_CALLS(me, rot_shard("node1", other, 1));
    start_job(me, "01", NULL);
    test_add(me, other);
    LOAD(me, "@1", 1);
}

static void latest_falls_back_on_all_ranks_together(test_rank *me) {
    save_two_versions(me, 2);
    BETWEEN_CALLS(me, rot_shard(".", ROWS(2, 3), 200));
    start_job(me, "012", NULL);
    check_falls_back(me, 100, "weights");

    /* The job goes on from what it loaded, and the damaged version becomes a branch. */
    test_save(me, 150);
    CHECK_STRING(test_log(me, NULL).text, "150 100");
}

static void no_other_selector_falls_back(test_rank *me) {
    static const char *const selectors[] = {"200", "@2", "clean", "best"};
    save_two_versions(me, 1);
    CHECK_OK(me, cairn_tag(me->store, "200", "best", false, &me->error));
    BETWEEN_CALLS(me, rot_shard(".", ROWS(1, 3), 200));
    start_job(me, "012", NULL);
    for (size_t i = 0; i < COUNT(selectors); i++) {
        CHECK_ALL_FAIL(me, test_try_load(me, selectors[i], NULL, NULL), CAIRN_DAMAGED, "weights",
                       "node1", "rank 1");
        if (!me->error.buffers_changed) CHECK_HOLDS(me, TEST_BLANK);
    }
}

static void when_every_version_is_damaged_the_store_is_not_called_empty(test_rank *me) {
    save_two_versions(me, 1);
    BETWEEN_CALLS(me, rot_shard(".", ROWS(1, 3), 200));
    BETWEEN_CALLS(me, rot_shard(".", ROWS(0, 3), 100));
    start_job(me, "012", NULL);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DAMAGED, "weights");
    CHECK(me->error.buffers_changed);
}

static void a_rotten_index_or_catalog_is_met_from_another_directory(test_rank *me) {
    static const char *const endings[] = {".table", ".layout", ".a", ".b"};
    save_two_versions(me, 1);
    for (size_t i = 0; i < COUNT(endings); i++) {
        BETWEEN_CALLS(me, rot_files("node0", endings[i]));
        BETWEEN_CALLS(me, rot_files("node1", endings[i]));
        start_job(me, "012", NULL);
        LOAD(me, "latest", 200);
        expect_warning(me);
    }
}

static void latest_falls_back_when_its_index_is_rotten_everywhere(test_rank *me) {
    start_job(me, "0", NULL);
    test_save(me, 100);
    test_text first = nth_file(".", ".table", 0);
    snapshot(first.text, "aside");
    test_save(me, 200);
    rot_files(".", ".table");
    snapshot("aside", first.text);
    start_job(me, "0", NULL);
    check_falls_back(me, 100, ".table");
}

static void data_without_a_sound_catalog_is_refused_and_kept(test_rank *me) {
    save_two_versions(me, 2);
    test_restart(me, 3);
    BETWEEN_CALLS(me, (rot_files(".", ".a"), rot_files(".", ".b")));
    for (int round = 0; round < 2; round++) {
        uint64_t files = test_files_hash(me);
        test_text path = test_format("node%d", me->rank);
        cairn_status status = test_try_open(me, path.text, NULL);
        if (status == CAIRN_OK) status = test_try_save(me, 300, NULL);
        CHECK_ALL_FAIL(me, status, CAIRN_DAMAGED, "catalog");
        CHECK(test_files_hash(me) == files);
        test_barrier(me);
        test_remove_tree(test_format("%s/catalogs", path.text).text);
        test_remove_tree(test_format("%s/catalog.a", path.text).text);
        test_remove_tree(test_format("%s/catalog.b", path.text).text);
    }
}

static void a_save_does_not_inherit_a_rotten_chunk(test_rank *me) {
    save_two_versions(me, 1);
    BETWEEN_CALLS(me, rot_shard(".", ROWS(1, 3), 200));
    start_job(me, "012", COPIES(1));
    test_save(me, 200);
    LOAD(me, "@3", 200);
}

/* A new partner must not be given a copy that is already rotten. */
static void a_save_does_not_spread_rot_to_a_new_partner(test_rank *me) {
    test_shard dropped = test_whole("dropped", CAIRN_F32, SHAPE(8, 512));
    start_job(me, "01", COPIES(1));
    if (me->rank == 0) test_add(me, dropped);
    test_save(me, 1);
    BETWEEN_CALLS(me, rot_shard(".", dropped, 1));
    start_job(me, "01", COPIES(2));
    test_save(me, 1);
    if (start_job(me, "1", NULL)) LOAD(me, "@2", 1);
}

static void a_file_cut_short_under_an_open_handle_is_an_error_and_no_signal(test_rank *me) {
    start_job(me, "0", NULL);
    test_save(me, 1);
    LOAD(me, "latest", 1);
    CHECK(truncate(nth_file(".", ".chunks", 0).text, 8192) == 0);
    CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DAMAGED, ".chunks");
}

static void a_sound_file_under_another_files_name_is_damage(test_rank *me) {
    start_job(me, "0", NULL);
    test_save(me, 1);
    test_text first = nth_file(".", ".chunks", 0);
    test_save(me, 2);
    test_files second = files_holding(".", WEIGHTS, 2);
    snapshot(first.text, second.items[0].path.text);
    free(second.items);
    start_job(me, "0", NULL);
    check_falls_back(me, 1, ".chunks");
}

static void verify_names_the_version_tensor_file_and_rank(test_rank *me) {
    save_two_versions(me, 2);
    test_barrier(me);
    test_text file = me->rank == 0 ? rot_shard("node1", ROWS(1, 3), 100) : (test_text){""};
    start_job(me, "021", NULL);
    CHECK_OK(me, cairn_verify(me->store, "200", NULL, &me->error));
    uint64_t files = test_files_hash(me);

    cairn_health *health = find_faults(me, NULL);
    const cairn_fault *fault = fault_of_kind(health, CAIRN_FAULT_DAMAGED);
    CHECK(fault != NULL);
    CHECK_EQUAL(fault->version, 1);
    CHECK_STRING(fault->tensor, "weights");
    CHECK_EQUAL(fault->rank, 2);
    CHECK_CONTAINS(fault->file, file.text);
    CHECK_CONTAINS(fault->message, file.text, "weights", "rank 2");
    fault = fault_of_kind(health, CAIRN_FAULT_SHORT);
    CHECK(fault != NULL && fault->version == 1);
    CHECK(fault_of_kind(health, CAIRN_FAULT_LOST) == NULL);
    CHECK_EQUAL(health->versions, 2);
    CHECK(health->bytes >= 2 * 2 * 24 * 1024 * 4);
    cairn_free(health);
    CHECK(test_files_hash(me) == files);
}

static void verify_names_each_version_that_is_short_of_copies(test_rank *me) {
    save_two_versions(me, 2);
    if (!start_job(me, "02", NULL)) return;
    cairn_health *health = find_faults(me, NULL);
    uint64_t versions = 0;
    for (size_t i = 0; i < health->count; i++) {
        CHECK_EQUAL(health->items[i]->kind, CAIRN_FAULT_SHORT);
        versions |= UINT64_C(1) << health->items[i]->version;
    }
    CHECK_EQUAL(versions, 6);
    cairn_free(health);
}

static void a_prune_keeps_what_a_damaged_head_would_fall_back_to(test_rank *me) {
    save_two_versions(me, 1);
    BETWEEN_CALLS(me, rot_shard(".", ROWS(1, 3), 200));
    uint64_t files = test_files_hash(me);
    CHECK_ALL_FAIL(me, try_prune(me, 1), CAIRN_DAMAGED, "iteration 200");
    CHECK(test_files_hash(me) == files);
    check_falls_back(me, 100, "weights");
}

static void a_head_that_is_cut_short_is_neither_pruned_to_nor_rolled_back_to(test_rank *me) {
    start_job(me, "0", NULL);
    test_save(me, 1);
    cut_segments("node0");
    test_save(me, 2);
    CHECK_REFUSED(me, cairn_rollback(me->store, "1", NULL, NULL, NULL, &me->error), CAIRN_DAMAGED,
                  "");
    cut_file(rot_shard(".", WEIGHTS, 2).text, 0);
    CHECK_REFUSED(me, try_prune(me, 1), CAIRN_DAMAGED, "iteration 2");
    CHECK_EQUAL(count_files(".", ".chunks"), 2);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, a_rotten_chunk_is_met_from_its_partner),
        TEST_ON(3, a_sound_store_gives_no_warning),
        TEST_ON(2, a_version_is_pieced_together_from_two_damaged_copies),
        TEST_ON(3, latest_falls_back_on_all_ranks_together),
        TEST_ON(3, no_other_selector_falls_back),
        TEST_ON(3, when_every_version_is_damaged_the_store_is_not_called_empty),
        TEST_ON(3, a_rotten_index_or_catalog_is_met_from_another_directory),
        TEST_ON(1, latest_falls_back_when_its_index_is_rotten_everywhere),
        TEST_ON(3, data_without_a_sound_catalog_is_refused_and_kept),
        TEST_ON(3, a_save_does_not_inherit_a_rotten_chunk),
        TEST_ON(2, a_save_does_not_spread_rot_to_a_new_partner),
        TEST_ON(1, a_file_cut_short_under_an_open_handle_is_an_error_and_no_signal),
        TEST_ON(1, a_sound_file_under_another_files_name_is_damage),
        TEST_ON(3, verify_names_the_version_tensor_file_and_rank),
        TEST_ON(3, verify_names_each_version_that_is_short_of_copies),
        TEST_ON(3, a_prune_keeps_what_a_damaged_head_would_fall_back_to),
        TEST_ON(1, a_head_that_is_cut_short_is_neither_pruned_to_nor_rolled_back_to),
    };
    return TEST_MAIN(tests, argc, argv);
}
