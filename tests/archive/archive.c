/* Archives. sweeps.c interrupts one at every call. */
#include "support/cluster.h"

/* Named as a node is, so that a job can be started on it. */
#define ARCHIVE "node9"
#define ARCHIVING(...) OPTIONS(cairn_options, .archive = ARCHIVE, __VA_ARGS__)

static void save_up_to(test_rank *me, uint64_t last, const cairn_options *options) {
    start_job(me, "012", options);
    for (uint64_t iteration = 1; iteration <= last; iteration++)
        test_save_loss(me, iteration, (double)iteration);
}

static void archive(test_rank *me, const char *selector) {
    CHECK_OK(me, cairn_archive(me->store, selector, ARCHIVE, &me->error));
}

static void check_archive_holds(test_rank *me, const char *log, uint64_t head) {
    if (!start_job(me, "9", NULL)) return;
    CHECK_STRING(test_log(me, NULL).text, log);
    LOAD(me, "latest", head);
    check_verifies(me);
}

static void check_resumes(test_rank *me, uint64_t iteration, bool from_archive) {
    cairn_report *report = NULL;
    CHECK_OK(me, test_try_load(me, "latest", NULL, &report));
    CHECK_HOLDS(me, iteration);
    CHECK_EQUAL(report->from_archive, from_archive);
    cairn_free(report);
}

static void an_archive_is_an_ordinary_store(test_rank *me) {
    save_up_to(me, 3, COPIES(1));
    CHECK_OK(me, cairn_tag(me->store, "2", "middle", false, &me->error));
    archive(me, NULL);
    check_archive_holds(me, "3 2 1", 3);
    if (!start_job(me, "99", NULL)) return;
    LOAD(me, "middle", 2);
    LOAD(me, "min:loss", 1);
    test_save(me, 4);
    check_verifies(me);
}

static void one_version_brings_the_older_segments_that_it_refers_to(test_rank *me) {
    start_job(me, "012", NULL);
    test_save(me, 1);
    test_save(me, 2);
    save_unchanged(me, 3);
    archive(me, "3");
    CHECK_EQUAL(count_copies(ARCHIVE, ROWS(me->rank, 3), 1), 0);
    CHECK_EQUAL(count_copies(ARCHIVE, ROWS(me->rank, 3), 2), 1);
    if (!start_job(me, "9", NULL)) return;
    LOAD(me, "3", 2);
    check_verifies(me);
}

static void only_what_it_lacks_is_copied(test_rank *me) {
    save_up_to(me, 1, NULL);
    archive(me, NULL);
    test_text segment = nth_file(ARCHIVE, ".chunks", (size_t)me->rank);
    ino_t inode = inode_of(segment.text);
    test_save(me, 2);
    archive(me, NULL);
    CHECK(inode_of(segment.text) == inode);
    CHECK_EQUAL(count_files(ARCHIVE, ".chunks"), 6);
    check_archive_holds(me, "2 1", 2);
}

static void it_keeps_what_the_nodes_have_pruned(test_rank *me) {
    save_up_to(me, 1, OPTIONS(cairn_options, .retention = KEEP_ONE));
    archive(me, NULL);
    test_save(me, 2);
    archive(me, NULL);
    CHECK_STRING(test_log(me, NULL).text, "2 (1)");
    check_archive_holds(me, "2 1", 2);
}

static void its_head_follows_the_stores_line(test_rank *me) {
    save_up_to(me, 3, NULL);
    archive(me, "3");
    archive(me, "1");
    if (start_job(me, "9", NULL)) LOAD(me, "latest", 3);
    start_job(me, "012", NULL);
    CHECK_OK(me, cairn_rollback(me->store, "2", NULL, NULL, NULL, &me->error));
    archive(me, "1");
    if (!start_job(me, "9", NULL)) return;
    LOAD(me, "latest", 1);
    LOAD(me, "@3", 3);
}

static void it_takes_the_sound_copy(test_rank *me) {
    save_up_to(me, 1, NULL);
    BETWEEN_CALLS(me, rot_shard("node0", ROWS(0, 3), 1));
    BETWEEN_CALLS(me, rot_shard("node1", ROWS(1, 3), 1));
    archive(me, NULL);
    check_archive_holds(me, "1", 1);
}

static void it_refuses_a_version_with_no_sound_copy(test_rank *me) {
    save_up_to(me, 2, NULL);
    archive(me, "1");
    BETWEEN_CALLS(me, rot_shard(".", ROWS(1, 3), 2));
    CHECK_ALL_FAIL(me, cairn_archive(me->store, "2", ARCHIVE, &me->error), CAIRN_DAMAGED, "");
    check_archive_holds(me, "(2) 1", 1);
}

static void it_leaves_other_stores_and_its_own_nodes_alone(test_rank *me) {
    if (start_job(me, "9", NULL)) test_save(me, 7);
    save_up_to(me, 1, NULL);
    uint64_t files = test_files_hash(me);
    CHECK_ALL_FAIL(me, cairn_archive(me->store, NULL, ARCHIVE, &me->error), CAIRN_NOT_A_STORE,
                   ARCHIVE, "another store");
    CHECK(cairn_archive(me->store, NULL, "node0", &me->error) != CAIRN_OK);
    CHECK(cairn_archive(me->store, NULL, "node1", &me->error) != CAIRN_OK);
    CHECK(test_files_hash(me) == files);
}

static void check_every_second_version_is_archived(test_rank *me) {
    save_up_to(me, 5, ARCHIVING(.archive_every = 2, .retention = KEEP_ONE));
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    for (uint64_t version = 1; version <= 5; version++)
        CHECK_EQUAL(count_copies(ARCHIVE, ROWS(me->rank, 3), version), version % 2 == 0);
    if (!start_job(me, "9", NULL)) return;
    LOAD(me, "2", 2);
    LOAD(me, "latest", 4);
    check_verifies(me);
}

static void a_job_archives_every_nth_version(test_rank *me) {
    check_every_second_version_is_archived(me);
}

static void so_does_one_whose_group_serves_one_thread(test_rank *me) {
    me->one_thread = true;
    check_every_second_version_is_archived(me);
}

static void a_failure_in_the_background_is_reported_and_costs_no_version(test_rank *me) {
    start_job(me, "012", ARCHIVING(.archive_every = 1));
    BETWEEN_CALLS(me, test_write_file(ARCHIVE, "in the way", 10));
    test_save(me, 1);
    CHECK(cairn_wait(me->store, &me->error) != CAIRN_OK);
    CHECK_CONTAINS(me->error.message, ARCHIVE);
    LOAD(me, "latest", 1);
}

static void a_job_on_empty_nodes_resumes_from_the_archive_and_goes_on(test_rank *me) {
    save_up_to(me, 3, ARCHIVING(.archive_every = 2));
    start_job(me, "012", ARCHIVING(.archive_every = 1));
    check_resumes(me, 3, false);

    if (start_job(me, "45", ARCHIVING(.archive_every = 1))) {
        check_resumes(me, 2, true);
        test_save(me, 30);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
        check_resumes(me, 30, false);
        CHECK_OK(me, cairn_verify(me->store, "latest", NULL, &me->error));
    }
    if (start_job(me, "5", NULL)) LOAD(me, "latest", 30);
    if (start_job(me, "678", ARCHIVING(.archive_every = 1))) check_resumes(me, 30, true);
    if (start_job(me, "9", NULL)) LOAD(me, "2", 2);
}

static void ranks_that_cannot_see_the_archive_are_served_by_one_that_can(test_rank *me) {
    save_up_to(me, 1, ARCHIVING(.archive_every = 1));
    start_job(me, "456", OPTIONS(cairn_options, .archive = me->rank == 0 ? ARCHIVE : "unmounted"));
    check_resumes(me, 1, true);
    CHECK(!test_exists("unmounted"));
}

static void a_job_that_lost_too_many_nodes_resumes_from_the_archive(test_rank *me) {
    save_up_to(me, 3, ARCHIVING(.archive_every = 2, .copies = 1));
    start_job(me, "045", ARCHIVING(.archive_every = 1));
    check_resumes(me, 2, true);
    test_save(me, 30);
    start_job(me, "678", ARCHIVING());
    check_resumes(me, 30, true);
}

static void an_archive_that_is_not_there_yet_means_a_fresh_start(test_rank *me) {
    start_job(me, "012", ARCHIVING());
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_EMPTY, "");
    CHECK(!test_exists(ARCHIVE));
}

static void a_damaged_archive_is_not_called_empty(test_rank *me) {
    save_up_to(me, 1, ARCHIVING(.archive_every = 1));
    test_restart(me, 3);
    BETWEEN_CALLS(me, rot_shard(ARCHIVE, ROWS(1, 3), 1));
    start_job(me, "456", ARCHIVING());
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DAMAGED, "weights");
}

static void its_copy_that_was_cut_short_is_made_again(test_rank *me) {
    save_up_to(me, 1, NULL);
    archive(me, NULL);
    BETWEEN_CALLS(me, cut_segments(ARCHIVE));
    save_unchanged(me, 2);
    archive(me, "2");
    check_archive_holds(me, "2 1", 1);
}

static void a_store_that_is_configured_before_it_resumes_goes_on_archiving(test_rank *me) {
    save_up_to(me, 1, ARCHIVING(.archive_every = 1));
    start_job(me, "345", ARCHIVING(.archive_every = 1));
    CHECK_OK(me, cairn_set_rules(me->store, "drop module", &me->error));
    check_resumes(me, 1, true);
    test_save(me, 2);
    start_job(me, "678", ARCHIVING());
    check_resumes(me, 2, true);
}

static void rot_in_a_chunk_that_no_version_uses_fails_one_archive_only(test_rank *me) {
    test_shard small = test_whole("small", CAIRN_F32, SHAPE(2048));
    start_job(me, "0", OPTIONS(cairn_options, .retention = KEEP_ONE));
    const test_shard *changing = test_add(me, small);
    test_save(me, 1);
    test_shard_fill(changing, 2);
    save_unchanged(me, 2);
    rot_shard(".", small, 1);
    CHECK_REFUSED(me, cairn_archive(me->store, NULL, ARCHIVE, &me->error), CAIRN_DAMAGED, "");
    save_unchanged(me, 3);
    archive(me, NULL);
    start_job(me, "9", NULL);
    LOAD(me, "3", 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, an_archive_is_an_ordinary_store),
        TEST_ON(3, one_version_brings_the_older_segments_that_it_refers_to),
        TEST_ON(3, only_what_it_lacks_is_copied),
        TEST_ON(3, it_keeps_what_the_nodes_have_pruned),
        TEST_ON(3, its_head_follows_the_stores_line),
        TEST_ON(3, it_takes_the_sound_copy),
        TEST_ON(3, it_refuses_a_version_with_no_sound_copy),
        TEST_ON(3, it_leaves_other_stores_and_its_own_nodes_alone),
        TEST_ON(3, a_job_archives_every_nth_version),
        TEST_ON(3, so_does_one_whose_group_serves_one_thread),
        TEST_ON(3, a_failure_in_the_background_is_reported_and_costs_no_version),
        TEST_ON(3, a_job_on_empty_nodes_resumes_from_the_archive_and_goes_on),
        TEST_ON(3, ranks_that_cannot_see_the_archive_are_served_by_one_that_can),
        TEST_ON(3, a_job_that_lost_too_many_nodes_resumes_from_the_archive),
        TEST_ON(3, an_archive_that_is_not_there_yet_means_a_fresh_start),
        TEST_ON(3, a_damaged_archive_is_not_called_empty),
        TEST_ON(3, its_copy_that_was_cut_short_is_made_again),
        TEST_ON(3, a_store_that_is_configured_before_it_resumes_goes_on_archiving),
        TEST_ON(1, rot_in_a_chunk_that_no_version_uses_fails_one_archive_only),
    };
    return TEST_MAIN(tests, argc, argv);
}
