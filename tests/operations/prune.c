/* Which versions keep their data, and what the others keep. */
#include <stdatomic.h>
#include <string.h>

#include "support/support.h"

#define KEEP(...) OPTIONS(cairn_retention, __VA_ARGS__)

static void start(test_rank *me, const cairn_retention *retention) {
    test_open(me, OPTIONS(cairn_options, .retention = retention));
    test_state_reset(&me->state);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(256, 256)));
}

static void save_range(test_rank *me, uint64_t first, uint64_t last) {
    for (uint64_t iteration = first; iteration <= last; iteration++) test_save(me, iteration);
}

static void last_best_and_tagged_versions_stay_across_a_restart(test_rank *me) {
    const double losses[] = {5, 4, 1, 3, 6, 7};
    start(me, KEEP(.keep_last = 2, .keep_best = 1, .best_metric = "min:loss"));
    for (uint64_t iteration = 1; iteration <= 6; iteration++) {
        test_save_loss(me, iteration, losses[iteration - 1]);
        if (iteration == 2) CHECK_OK(me, cairn_tag(me->store, "2", "second", false, &me->error));
        if (iteration == 3) start(me, NULL);
    }
    CHECK_STRING(test_log(me, NULL).text, "6 5 (4) 3 2 (1)");
    LOAD(me, "second", 2);
    LOAD(me, "min:loss", 3);
    LOAD(me, "5", 5);
    LOAD(me, "latest", 6);

    cairn_history *history = NULL;
    CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
    for (size_t i = 0; i < COUNT(losses); i++)
        CHECK(history->items[i]->metrics[0].value == losses[5 - i]);
    cairn_free(history);
}

static void a_pruned_version_is_refused_with_its_neighbours(test_rank *me) {
    start(me, KEEP(.keep_every = 100));
    for (uint64_t iteration = 100; iteration <= 250; iteration += 50)
        test_save_loss(me, iteration, iteration == 150 ? 1 : 1000 - (double)iteration);
    CHECK_STRING(test_log(me, NULL).text, "250 200 (150) 100");
    CHECK_ALL_FAIL(me, test_try_load(me, "150", NULL, NULL), CAIRN_NOT_FOUND, "pruned", "100",
                   "200");
    CHECK_ALL_FAIL(me, cairn_rollback(me->store, "@2", NULL, NULL, NULL, &me->error),
                   CAIRN_NOT_FOUND, "pruned");
    LOAD(me, "min:loss", 250);
}

static void an_abandoned_branch_stays_until_enough_newer_versions_exist(test_rank *me) {
    const cairn_log_options *all = OPTIONS(cairn_log_options, .all = true);
    start(me, KEEP(.keep_last = 3));
    save_range(me, 1, 3);
    CHECK_OK(me, cairn_rollback(me->store, "1", me->state.handle, NULL, NULL, &me->error));
    test_save(me, 11);
    CHECK_STRING(test_log(me, all).text, "11 3 2 1");
    test_save(me, 12);
    CHECK_STRING(test_log(me, all).text, "12 11 3 (2) 1");
    test_save(me, 13);
    CHECK_STRING(test_log(me, all).text, "13 12 11 (3) (2) (1)");
}

static void a_dry_run_says_what_would_go_and_a_prune_returns_the_space(test_rank *me) {
    const uint64_t version_bytes = 2 * 256 * KIB; /* Two copies. */
    cairn_prune_options *options =
        OPTIONS(cairn_prune_options, .retention = KEEP(.keep_last = 1), .dry_run = true);
    cairn_verdicts *verdicts = NULL;
    start(me, NULL);
    save_range(me, 1, 5);
    CHECK_OK(me, cairn_tag(me->store, "2", "paper", false, &me->error));
    uint64_t files = test_files_hash(me);
    uint64_t bytes = test_files_bytes(me);

    CHECK_OK(me, cairn_prune(me->store, options, &verdicts, &me->error));
    CHECK_EQUAL(test_files_hash(me), files);
    CHECK_EQUAL(verdicts->count, 5);
    for (size_t i = 0; i < verdicts->count; i++) {
        const cairn_verdict *verdict = verdicts->items[i];
        CHECK_EQUAL(verdict->version->iteration, 5 - i);
        CHECK_EQUAL(verdict->kept, i == 0 || i == 3);
        CHECK(verdict->reason[0] != '\0');
    }
    CHECK_CONTAINS(verdicts->items[3]->reason, "tag");
    cairn_free(verdicts);

    options->dry_run = false;
    CHECK_OK(me, cairn_prune(me->store, options, NULL, &me->error));
    CHECK_STRING(test_log(me, NULL).text, "5 (4) (3) 2 (1)");
    CHECK_BETWEEN(test_files_bytes(me), 2 * version_bytes, bytes - 3 * version_bytes);
}

static void a_prunes_retention_is_kept_only_on_request(test_rank *me) {
    cairn_prune_options *options = OPTIONS(cairn_prune_options, .retention = KEEP(.keep_last = 1));
    start(me, NULL);
    save_range(me, 1, 2);
    CHECK_OK(me, cairn_prune(me->store, options, NULL, &me->error));
    test_save(me, 3);
    CHECK_STRING(test_log(me, NULL).text, "3 2 (1)");

    options->remember = true;
    CHECK_OK(me, cairn_prune(me->store, options, NULL, &me->error));
    start(me, NULL);
    test_save(me, 4);
    CHECK_STRING(test_log(me, NULL).text, "4 (3) (2) (1)");

    start(me, KEEP(.keep_last = 0));
    test_save(me, 5);
    start(me, NULL);
    test_save(me, 6);
    CHECK_STRING(test_log(me, NULL).text, "6 5 4 (3) (2) (1)");
}

enum { WRITES = 300 };

static atomic_bool writer_is_done;

static void write_and_prune(void *me) {
    save_range(me, 2, WRITES);
}

static void read_until_the_writer_is_done(test_rank *me) {
    uint64_t newest = 0;
    for (bool last = false; !last;) {
        cairn_report *report = NULL;
        last = atomic_load(&writer_is_done);
        cairn_status status = test_try_load(me, "latest", NULL, &report);

        /* Losing a race is no damage, and an emptied store is not a new one. */
        if (status == CAIRN_NOT_FOUND || status == CAIRN_CONFLICT) continue;
        CHECK_OK(me, status);
        CHECK_BETWEEN(report->iteration, newest, WRITES);
        CHECK_HOLDS(me, report->iteration);
        newest = report->iteration;
        cairn_free(report);
    }
    CHECK_EQUAL(newest, WRITES);
}

static void a_reader_beside_a_pruning_writer_sees_whole_versions(test_rank *me) {
    const cairn_options *options = OPTIONS(cairn_options, .retention = KEEP(.keep_last = 1));
    test_add(me, test_whole("a", CAIRN_F32, SHAPE(100, 100)));
    test_add(me, test_whole("b", CAIRN_F32, SHAPE(3)));
    CHECK_OK(me, cairn_open("store", options, &me->store, &me->error));
    if (me->rank == 0) test_save(me, 1);
    test_barrier(me);
    if (me->rank == 0) {
        test_outcome outcome;
        test_catch(write_and_prune, me, &outcome);
        atomic_store(&writer_is_done, true);
        test_raise(&outcome);
    } else {
        read_until_the_writer_is_done(me);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, last_best_and_tagged_versions_stay_across_a_restart),
        TEST_ON(2, a_pruned_version_is_refused_with_its_neighbours),
        TEST_ON(1, an_abandoned_branch_stays_until_enough_newer_versions_exist),
        TEST_ON(2, a_dry_run_says_what_would_go_and_a_prune_returns_the_space),
        TEST_ON(1, a_prunes_retention_is_kept_only_on_request),
        TEST_ON(3, a_reader_beside_a_pruning_writer_sees_whole_versions),
    };
    return TEST_MAIN(tests, argc, argv);
}
