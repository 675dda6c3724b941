/* What an operator does to the store of a running job: drop, add metrics, save detached, hold, and
 * ask for the status. The job and the operator are two handles, which take turns. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/cluster.h"

#define KEEPING(...) OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, __VA_ARGS__))
#define DETACHED(...) OPTIONS(cairn_save_options, .detached = true, __VA_ARGS__)
#define ALL OPTIONS(cairn_log_options, .all = true)

/* Open a second handle, as `me->store`. The job's is returned, for swap(). */
static cairn_store *open_beside(test_rank *me, const char *path, const cairn_options *options) {
    cairn_store *job = me->store;
    me->store = NULL;
    test_open_at(me, path != NULL ? path : test_format("node%d", me->rank).text, options);
    return job;
}

static void swap(test_rank *me, cairn_store **other) {
    cairn_store *own = me->store;
    me->store = *other;
    *other = own;
}

static void save_range(test_rank *me, uint64_t first, uint64_t last) {
    for (uint64_t iteration = first; iteration <= last; iteration++) test_save(me, iteration);
}

/* The verdicts' iterations, with those that stay in brackets. */
static test_text drop(test_rank *me, const char *selector, const cairn_drop_options *options) {
    cairn_verdicts *verdicts = NULL;
    test_text list = {""};
    CHECK_OK(me, cairn_drop(me->store, selector, options, &verdicts, &me->error));
    for (size_t i = 0; i < verdicts->count; i++) {
        const cairn_verdict *verdict = verdicts->items[i];
        test_append(&list, test_format(verdict->kept ? "(%ju)" : "%ju",
                                       (uintmax_t)verdict->version->iteration)
                               .text);
    }
    cairn_free(verdicts);
    return list;
}

static void a_dropped_version_loses_its_data_and_a_dry_run_changes_nothing(test_rank *me) {
    start_job(me, "01", NULL);
    save_range(me, 1, 3);
    uint64_t files = test_files_hash(me);
    CHECK_STRING(drop(me, "2", OPTIONS(cairn_drop_options, .dry_run = true)).text, "2");
    CHECK_EQUAL(test_files_hash(me), files);

    CHECK_STRING(drop(me, "2", NULL).text, "2");
    CHECK_STRING(test_log(me, NULL).text, "3 (2) 1");
    CHECK_EQUAL(count_copies(".", ROWS(me->rank, 2), 2), 0);
    CHECK_STRING(drop(me, "2", NULL).text, "");
    LOAD(me, "1", 1);
    check_verifies(me);
}

static void a_drop_spares_what_later_versions_refer_to(test_rank *me) {
    start_job(me, "0", NULL);
    test_save(me, 1);
    save_unchanged(me, 2);
    CHECK_STRING(drop(me, "1", NULL).text, "1");
    LOAD(me, "2", 1);
}

static void the_head_and_tagged_versions_are_not_dropped(test_rank *me) {
    start_job(me, "01", NULL);
    save_range(me, 1, 3);
    CHECK_OK(me, cairn_tag(me->store, "1", "first", false, &me->error));
    CHECK_ALL_FAIL(me, cairn_drop(me->store, "3", NULL, NULL, &me->error), CAIRN_INVALID, "head");
    CHECK_ALL_FAIL(me, cairn_drop(me->store, "1", NULL, NULL, &me->error), CAIRN_INVALID, "tagged");
    CHECK_ALL_FAIL(me, cairn_drop(me->store, NULL, NULL, NULL, &me->error), CAIRN_INVALID, "NULL");
    cairn_drop_options *branch = OPTIONS(cairn_drop_options, .branch = true);
    CHECK_ALL_FAIL(me, cairn_drop(me->store, "2", branch, NULL, &me->error), CAIRN_INVALID, "line");
    CHECK_STRING(test_log(me, NULL).text, "3 2 1");
}

/* 1 - 20 (head)
 *  \- 2 - 3 - 4 - 5 (tagged) - 6
 *      \- 13                            */
static void a_branch_is_dropped_up_to_its_fork(test_rank *me) {
    start_job(me, "0", NULL);
    save_range(me, 1, 6);
    CHECK_OK(me, cairn_tag(me->store, "5", "mine", false, &me->error));
    LOAD(me, "@2", 2);
    test_save(me, 13);
    LOAD(me, "@1", 1);
    test_save(me, 20);
    cairn_drop_options *branch = OPTIONS(cairn_drop_options, .branch = true);
    CHECK_STRING(drop(me, "@4", branch).text, "6 (5) 4 3");
    CHECK_STRING(test_log(me, ALL).text, "20 13 (6) 5 (4) (3) 2 1");
    CHECK_STRING(drop(me, "@7", branch).text, "13");
    LOAD(me, "mine", 5);
}

static void a_drop_reaches_the_archive_and_a_metric_the_nodes(test_rank *me) {
    start_job(me, "0", OPTIONS(cairn_options, .archive = "archive", .archive_every = 1));
    save_range(me, 1, 3);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    CHECK_STRING(drop(me, "1", NULL).text, "1");
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    CHECK_EQUAL(count_copies(".", WEIGHTS, 1), 0);

    cairn_store *other = open_beside(me, "archive", NULL);
    CHECK_OK(me, cairn_set_metrics(me->store, "3", &(cairn_metric){"score", 1}, 1, &me->error));
    CHECK_STRING(drop(me, "2", NULL).text, "2");
    CHECK_OK(me, test_try_save(me, 3, DETACHED(.tag = "average")));
    swap(me, &other);
    for (uint64_t iteration = 4; iteration <= 5; iteration++) {
        test_save(me, iteration);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
    }
    CHECK_EQUAL(count_copies(".", WEIGHTS, 2), 0);
    LOAD(me, "max:score", 3);
    LOAD(me, "average", 3);
    CHECK_OK(me, cairn_close(other, &me->error));
}

static void keep_best_uses_metrics_that_another_handle_added(test_rank *me) {
    start_job(me, "01", KEEPING(.keep_last = 2, .keep_best = 1, .best_metric = "max:score"));
    test_save_loss(me, 1, 9);
    cairn_store *other = open_beside(me, NULL, NULL);
    const double scores[] = {0.1, 0.7, 0.3, 0.2};
    for (uint64_t iteration = 1; iteration <= COUNT(scores); iteration++) {
        LOAD(me, "latest", iteration);
        swap(me, &other);
        test_save(me, iteration + 1);
        swap(me, &other);
        cairn_metric score = {"score", me->rank == 0 ? scores[iteration - 1] : -1};
        test_text selector = test_format("%ju", (uintmax_t)iteration);
        CHECK_OK(me, cairn_set_metrics(me->store, selector.text, &score, 1, &me->error));
    }
    CHECK_STRING(test_log(me, NULL).text, "5 4 (3) 2 (1)");
    CHECK_STRING(test_log(me, OPTIONS(cairn_log_options, .metric = "loss")).text, "(1)");
    LOAD(me, "max:score", 2);
    const cairn_metric twice[] = {{"a", 1}, {"a", 2}};
    CHECK_ALL_FAIL(me, cairn_set_metrics(me->store, "2", twice, 2, &me->error), CAIRN_INVALID,
                   "twice");
    CHECK_OK(me, cairn_close(other, &me->error));
}

static void a_detached_version_moves_no_head_and_stays_until_dropped(test_rank *me) {
    start_job(me, "01", KEEPING(.keep_last = 1));
    test_save(me, 10);
    cairn_store *other = open_beside(me, NULL, NULL);
    LOAD(me, "latest", 10);
    swap(me, &other);
    test_save(me, 20);
    swap(me, &other);
    CHECK_OK(me, test_try_save(me, 11, DETACHED()));
    CHECK_OK(me, test_try_save(me, 12, DETACHED()));
    CHECK_EQUAL(test_version(me, "@3").parent, 1);
    CHECK_EQUAL(test_version(me, "@4").parent, 3);
    CHECK(test_version(me, "@4").detached && !test_version(me, "latest").detached);

    swap(me, &other);
    save_range(me, 21, 23);
    CHECK_STRING(test_log(me, ALL).text, "23 (22) (21) 12 11 (20) (10)");
    CHECK_EQUAL(test_version(me, "@5").parent, 2);
    LOAD(me, "@3", 11);
    CHECK_STRING(drop(me, "@4", OPTIONS(cairn_drop_options, .branch = true)).text, "12 11");
    check_verifies(me);
    CHECK_OK(me, cairn_close(other, &me->error));
}

static void a_detached_save_and_a_jobs_save_may_overlap(test_rank *me) {
    me->one_thread = true; /* So that a save stays uncommitted until it is waited for. */
    start_job(me, "01", OPTIONS(cairn_options, .timeout = 4, .retention = KEEP_ONE));
    test_save(me, 1);
    cairn_store *other = open_beside(me, NULL, OPTIONS(cairn_options, .timeout = 4));
    for (int job_is_first = 0; job_is_first <= 1; job_is_first++) {
        cairn_save_options *options[] = {DETACHED(), NULL};
        uint64_t iteration = 2 + 2 * (uint64_t)job_is_first;
        test_state_fill(&me->state, iteration);
        CHECK_OK(me, cairn_save_async(me->store, iteration, me->state.handle, options[job_is_first],
                                      &me->error));
        swap(me, &other);
        CHECK_OK(me, test_try_save(me, iteration + 1, options[!job_is_first]));
        CHECK_OK(me, cairn_wait(other, &me->error));
    }
    CHECK_OK(me, cairn_refresh(me->store, &me->error));
    CHECK_STRING(test_log(me, ALL).text, "4 5 2 (3) (1)");
    LOAD(me, "@3", 2);
    LOAD(me, "@4", 5);
    LOAD(me, "latest", 4);
    check_verifies(me);
    CHECK_OK(me, cairn_close(other, &me->error));
}

static void a_detached_version_does_not_take_the_archives_turn(test_rank *me) {
    start_job(me, "0", OPTIONS(cairn_options, .archive = "archive", .archive_every = 2));
    test_save(me, 1);
    CHECK_OK(me, test_try_save(me, 1, DETACHED()));
    test_save(me, 2);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    CHECK(test_version(me, "@2").archived && test_version(me, "@3").archived);
}

static void what_sees_only_some_directories_may_not_edit_beside_the_job(test_rank *me) {
    start_job(me, "01", NULL);
    CHECK_ALL_FAIL(me, test_try_save(me, 1, DETACHED()), CAIRN_EMPTY, "first");
    save_range(me, 1, 2);
    if (!start_job(me, "0", NULL)) return;
    cairn_metric score = {"score", 1};
    CHECK_REFUSED(me, test_try_save(me, 2, DETACHED()), CAIRN_INVALID, "1 of", "2 directories");
    CHECK_REFUSED(me, cairn_drop(me->store, "1", NULL, NULL, &me->error), CAIRN_INVALID, "1 of");
    CHECK_REFUSED(me, cairn_set_metrics(me->store, "1", &score, 1, &me->error), CAIRN_INVALID,
                  "1 of");
}

static void a_held_version_is_read_after_it_was_pruned(test_rank *me) {
    cairn_version_info *held = NULL;
    start_job(me, "01", KEEPING(.keep_last = 1));
    test_save(me, 1);
    cairn_store *other = open_beside(me, NULL, NULL);
    CHECK_OK(me, cairn_hold(me->store, "latest", &held, &me->error));
    test_text selector = test_format("id:%s", held->id);
    swap(me, &other);
    save_range(me, 2, 3);
    CHECK_STRING(test_log(me, NULL).text, "3 (2) (1)");
    swap(me, &other);
    LOAD(me, selector.text, 1);

    cairn_release(me->store, held->id);
    CHECK_ALL_FAIL(me, test_try_load(me, selector.text, NULL, NULL), CAIRN_NOT_FOUND, "pruned");
    swap(me, &other);
    test_save(me, 4);
    CHECK_EQUAL(count_copies(".", ROWS(me->rank, 2), 1), 0);
    cairn_free(held);
    CHECK_OK(me, cairn_close(other, &me->error));
}

static void a_hold_that_had_no_effect_ends_as_pruned(test_rank *me) {
    cairn_version_info *held = NULL;
    start_job(me, "0", KEEPING(.keep_last = 1));
    test_save(me, 1);
    test_open(me, NULL);
    CHECK_OK(me, cairn_hold(me->store, NULL, &held, &me->error));
    cairn_store *other = open_beside(me, NULL, NULL);
    test_save(me, 2);
    swap(me, &other);
    CHECK_REFUSED(me, test_try_load(me, test_format("id:%s", held->id).text, NULL, NULL),
                  CAIRN_NOT_FOUND, "pruned");
    cairn_free(held);
    CHECK_OK(me, cairn_close(other, &me->error));
}

static cairn_store_status *get_status(test_rank *me) {
    cairn_store_status *status = NULL;
    CHECK_OK(me, cairn_get_status(me->store, &status, &me->error));
    return status;
}

static uint64_t bytes_ending(const char *ending) {
    test_files files = files_ending(".", ending);
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.count; i++) bytes += files.items[i].bytes;
    free(files.items);
    return bytes;
}

static void status_names_the_writer_and_counts_space_and_losses(test_rank *me) {
    char host[256] = "";
    CHECK(gethostname(host, sizeof host - 1) == 0);
    start_job(me, "012", COPIES(3));
    save_range(me, 1, 2);
    cairn_store *job = open_beside(me, NULL, NULL);
    cairn_store_status *status = get_status(me);
    CHECK_EQUAL(status->writer_count, 1);
    CHECK_EQUAL(status->writers[0]->process, getpid());
    CHECK(status->writers[0]->is_job && !status->has_archive);
    CHECK_STRING(status->saved_on, host);
    CHECK_EQUAL(status->last_saved->iteration, 2);
    CHECK_EQUAL(status->disk_count, 3);
    CHECK_EQUAL(status->used_bytes, test_files_bytes(me) - bytes_ending(".reserve"));
    CHECK_EQUAL(status->kept_count, 2);
    CHECK(status->kept[0]->losses == 2 && status->kept[0]->domain_losses == 2);
    cairn_free(status);

    CHECK_OK(me, cairn_close(job, &me->error));
    for (int losses = 1; losses >= -1; losses--) {
        test_files copies = {0};
        BETWEEN_CALLS(
            me, (copies = files_holding(".", ROWS(0, 3), 1), unlink(copies.items[0].path.text)));
        free(copies.items);
        status = get_status(me);
        CHECK_EQUAL(status->writer_count, 0);
        CHECK(status->kept[0]->losses == 2 && !status->kept[0]->is_short);
        CHECK(status->kept[1]->losses == losses && status->kept[1]->is_short);
        cairn_free(status);
    }
}

static void status_tells_the_archives_lag_on_both_sides(test_rank *me) {
    start_job(me, "0", OPTIONS(cairn_options, .archive = "archive", .archive_every = 2));
    for (uint64_t iteration = 100; iteration <= 300; iteration += 100) test_save(me, iteration);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    cairn_store *job = NULL;
    for (int is_archive = 0; is_archive <= 1; is_archive++) {
        if (is_archive) job = open_beside(me, "archive", NULL);
        cairn_store_status *status = get_status(me);
        CHECK(status->has_archive && status->writer_count == 1);
        CHECK_EQUAL(status->last_saved->iteration, 300);
        CHECK_EQUAL(status->last_archived->iteration, 200);
        CHECK_EQUAL(status->iterations_behind, 100);
        CHECK(status->seconds_behind ==
              fmax(status->last_saved->time - status->last_archived->time, 0));
        CHECK_EQUAL(status->kept_count, is_archive ? 1 : 3);
        CHECK_EQUAL(status->kept[!is_archive]->losses, !is_archive);
        cairn_free(status);
    }
    CHECK_OK(me, cairn_close(job, &me->error));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_dropped_version_loses_its_data_and_a_dry_run_changes_nothing),
        TEST_ON(1, a_drop_spares_what_later_versions_refer_to),
        TEST_ON(2, the_head_and_tagged_versions_are_not_dropped),
        TEST_ON(1, a_branch_is_dropped_up_to_its_fork),
        TEST_ON(1, a_drop_reaches_the_archive_and_a_metric_the_nodes),
        TEST_ON(2, keep_best_uses_metrics_that_another_handle_added),
        TEST_ON(2, a_detached_version_moves_no_head_and_stays_until_dropped),
        TEST_ON(2, a_detached_save_and_a_jobs_save_may_overlap),
        TEST_ON(1, a_detached_version_does_not_take_the_archives_turn),
        TEST_ON(2, what_sees_only_some_directories_may_not_edit_beside_the_job),
        TEST_ON(2, a_held_version_is_read_after_it_was_pruned),
        TEST_ON(1, a_hold_that_had_no_effect_ends_as_pruned),
        TEST_ON(3, status_names_the_writer_and_counts_space_and_losses),
        TEST_ON(1, status_tells_the_archives_lag_on_both_sides),
    };
    return TEST_MAIN(tests, argc, argv);
}
