/* One history across the nodes and the archive, as jobs come and go on other nodes. */
#include <inttypes.h>

#include "support/cluster.h"

#define ARCHIVE "archive"
#define READING OPTIONS(cairn_options, .archive = ARCHIVE)
#define ARCHIVING(every, ...) \
    OPTIONS(cairn_options, .archive = ARCHIVE, .archive_every = (every), __VA_ARGS__)
#define KEEPING(last) .retention = OPTIONS(cairn_retention, .keep_last = (last))

static void save_range(test_rank *me, uint64_t first, uint64_t last) {
    for (uint64_t iteration = first; iteration <= last; iteration++) test_save(me, iteration);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
}

static void tag_head(test_rank *me, const char *tag) {
    CHECK_OK(me, cairn_tag(me->store, "latest", tag, false, &me->error));
}

/* End the job, and remove these nodes' directories. */
static void wipe(test_rank *me, const char *nodes) {
    if (!test_restart(me, 1)) return;
    for (; *nodes != '\0'; nodes++) test_remove_tree(test_format("node%c", *nodes).text);
}

/* End the job, and open the archive alone on one rank, as from a login node. */
static bool log_in(test_rank *me) {
    if (!test_restart(me, 1)) return false;
    test_open_at(me, ARCHIVE, OPTIONS(cairn_options, .whole_store = true));
    test_add_rows(me, WEIGHTS);
    return true;
}

static void a_job_resumes_on_nodes_of_two_earlier_jobs(test_rank *me) {
    if (start_job(me, "01", ARCHIVING(1, ))) save_range(me, 1, 4);
    start_job(me, "23", ARCHIVING(1, ));
    LOAD(me, "latest", 4);
    save_range(me, 5, 8);
    start_job(me, "02", ARCHIVING(1, ));
    LOAD(me, "latest", 8);
    save_range(me, 9, 9);
}

static void nodes_ahead_of_the_archive_win(test_rank *me) {
    if (start_job(me, "01", ARCHIVING(3, ))) save_range(me, 1, 4);
    start_job(me, "01", ARCHIVING(3, ));
    LOAD(me, "latest", 4);
}

static void a_job_that_only_reads_the_archive_leaves_it_alone(test_rank *me) {
    if (start_job(me, "01", ARCHIVING(1, ))) save_range(me, 1, 4);
    if (start_job(me, "5", READING)) {
        uint64_t before = test_tree_hash(ARCHIVE);
        LOAD(me, "2", 2);
        save_range(me, 30, 30);
        test_close(me);
        CHECK(test_tree_hash(ARCHIVE) == before);
    }
    start_job(me, "01", ARCHIVING(1, ));
    LOAD(me, "latest", 4);
    save_range(me, 5, 5);
}

static void an_old_local_version_does_not_beat_the_archive(test_rank *me) {
    if (start_job(me, "0", NULL)) {
        test_save(me, 1);
        tag_head(me, "pretrained");
    }
    start_job(me, "0123", ARCHIVING(1, KEEPING(2)));
    LOAD(me, "latest", 1);
    save_range(me, 2, 20);
    wipe(me, "23");
    start_job(me, "0123", ARCHIVING(1, ));
    LOAD(me, "latest", 20);
}

static void a_rollback_of_the_archive_holds_on_any_nodes(test_rank *me) {
    if (start_job(me, "01", ARCHIVING(1, ))) save_range(me, 1, 5);
    if (log_in(me)) CHECK_OK(me, cairn_rollback(me->store, "2", NULL, NULL, NULL, &me->error));
    const char *const allocations[] = {"01", "23", "13"};
    for (size_t i = 0; i < COUNT(allocations); i++) {
        start_job(me, allocations[i], ARCHIVING(1, ));
        LOAD(me, "latest", 2);
    }
}

static void a_job_rolls_back_to_what_only_the_archive_has(test_rank *me) {
    start_job(me, "01", ARCHIVING(2, KEEPING(3)));
    save_range(me, 1, 4);
    tag_head(me, "good");
    save_range(me, 5, 10);
    wipe(me, "01");
    start_job(me, "01", ARCHIVING(2, KEEPING(3)));
    LOAD(me, "latest", 10);
    CHECK_OK(me, cairn_rollback(me->store, "good", me->state.handle, NULL, NULL, &me->error));
    CHECK_HOLDS(me, 4);
    save_range(me, 5, 5);
}

static void another_runs_archive_is_refused(test_rank *me) {
    if (start_job(me, "5", ARCHIVING(1, ))) save_range(me, 1, 9);
    if (start_job(me, "0", NULL)) test_save(me, 1);
    test_close(me);
    cut_segments("node0");
    cairn_status status = test_try_open(me, "node0", READING);
    if (status == CAIRN_OK) status = test_try_load(me, "latest", NULL, NULL);
    CHECK_REFUSED(me, status, CAIRN_NOT_A_STORE, ARCHIVE);
}

static void nodes_that_lost_their_data_fall_back_to_the_archive(test_rank *me) {
    if (start_job(me, "0", ARCHIVING(2, KEEPING(1)))) save_range(me, 1, 3);
    test_close(me);
    cut_segments("node0");
    start_job(me, "0", READING);
    LOAD(me, "latest", 2);
    expect_warning(me);
}

/* Both jobs give out the number 3. */
static void a_listed_version_means_that_version(test_rank *me) {
    if (start_job(me, "0", ARCHIVING(2, ))) save_range(me, 1, 3);
    start_job(me, "1", ARCHIVING(1, ));
    LOAD(me, "latest", 2);
    test_save(me, 30);
    save_range(me, 40, 40);

    cairn_history *history = NULL;
    start_job(me, "0", READING);
    CHECK_OK(me,
             cairn_log(me->store, OPTIONS(cairn_log_options, .all = true), &history, &me->error));
    CHECK_EQUAL(history->count, 5);
    for (size_t i = 0; i < history->count; i++) {
        const cairn_version_info *version = history->items[i];
        LOAD(me, test_format("@%" PRIu64, version->version).text, version->iteration);
        LOAD(me, test_format("id:%s", version->id).text, version->iteration);
    }
    cairn_free(history);
}

static void a_head_on_absent_nodes_is_not_pruned(test_rank *me) {
    const cairn_options *options = OPTIONS(cairn_options, KEEPING(2));
    if (start_job(me, "0123", options)) {
        save_range(me, 1, 2);
        tag_head(me, "early");
    }
    start_job(me, "01234567", options);
    LOAD(me, "latest", 2);
    save_range(me, 3, 22);
    if (start_job(me, "0123", options)) {
        LOAD(me, "latest", 2);
        save_range(me, 3, 4);
    }
    start_job(me, "01234567", NULL);
    LOAD(me, "@22", 22);
}

static void milestones_survive_loading_an_older_version(test_rank *me) {
    const cairn_retention *retention = OPTIONS(cairn_retention, .keep_last = 2, .keep_every = 10);
    start_job(me, "0", OPTIONS(cairn_options, .retention = retention));
    for (uint64_t iteration = 10; iteration <= 40; iteration += 10) test_save(me, iteration);
    test_save(me, 41);
    LOAD(me, "10", 10);
    test_save(me, 42);
    for (int version = 1; version <= 4; version++) {
        LOAD(me, test_format("@%d", version).text, 10 * (uint64_t)version);
    }
}

static void a_repair_does_not_hide_an_operators_rollback(test_rank *me) {
    cairn_store *shell = NULL;
    if (start_job(me, "0", NULL)) save_range(me, 1, 3);
    CHECK_OK(me, cairn_open("node0", NULL, &shell, &me->error));
    CHECK_OK(me, cairn_rollback(shell, "1", NULL, NULL, NULL, &me->error));
    CHECK_OK(me, cairn_close(shell, &me->error));
    CHECK_OK(me, cairn_repair(me->store, NULL, NULL, &me->error));
    CHECK_REFUSED(me, test_try_save(me, 4, NULL), CAIRN_CONFLICT, "");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_job_resumes_on_nodes_of_two_earlier_jobs),
        TEST_ON(2, nodes_ahead_of_the_archive_win),
        TEST_ON(2, a_job_that_only_reads_the_archive_leaves_it_alone),
        TEST_ON(4, an_old_local_version_does_not_beat_the_archive),
        TEST_ON(2, a_rollback_of_the_archive_holds_on_any_nodes),
        TEST_ON(2, a_job_rolls_back_to_what_only_the_archive_has),
        TEST_ON(1, another_runs_archive_is_refused),
        TEST_ON(1, nodes_that_lost_their_data_fall_back_to_the_archive),
        TEST_ON(1, a_listed_version_means_that_version),
        TEST_ON(8, a_head_on_absent_nodes_is_not_pruned),
        TEST_ON(1, milestones_survive_loading_an_older_version),
        TEST_ON(1, a_repair_does_not_hide_an_operators_rollback),
    };
    return TEST_MAIN(tests, argc, argv);
}
