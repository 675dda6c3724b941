/* Jobs that are killed, held up or overtaken, one after another on the same store. */
#include <string.h>

#include "faults/harness/nodes.h"

/* A chain goes on only while the number of ranks stays, so with deltas it changes less often. */
static struct job random_save(test_random *random, uint64_t generation, bool delta) {
    static const char *const placements[] = {"012", "120", "210", "0122", "1020"};
    struct job job = {.nodes = placements[test_random_below(random, COUNT(placements))],
                      .keep_last = 1,
                      .steps = {RESUME, SAVE(generation)}};
    job.steps[0].spared = true;
    job.options.delta = delta;
    if (delta && test_random_below(random, 4) > 0) job.nodes = placements[0];
    if (test_random_below(random, 3) == 0) job.steps[1].verb = STEP_SAVE_ASYNC;
    job.options.compress = test_random_below(random, 3) == 0;
    job.options.threads = 1 + (unsigned)test_random_below(random, 2);
    return job;
}

/* Nothing tidies up between kills, so each job meets what the ones before it left. */
static void kill_saves(bool delta) {
    enum { KILLS_A_STORE = 25 };
    long wanted = long_tier() ? 1000 : KILLS_A_STORE;
    long kills = 0;
    long committed = 0;
    test_random random = {test_seed(2)};
    while (kills < wanted) {
        test_remove_tree(NODES);
        uint64_t head = 1;
        uint64_t next = 2;
        job_succeed(&(struct job){"012", .steps = {SAVE(head)}});
        for (long last = kills + KILLS_A_STORE; kills < last; next++) {
            struct job job = random_save(&random, next, delta);
            int rank = (int)test_random_below(&random, strlen(job.nodes));
            uint64_t calls = (uint64_t)count_calls(job, FAULT_KILL, rank);
            job.fault =
                (struct fault){FAULT_KILL, rank, 1 + (long)test_random_below(&random, calls),
                               .lasting = test_random_below(&random, 2)};
            test_context("kill %ld, at call %ld of rank %d", kills, job.fault.nth, rank);
            struct result result = job_run(&job);
            struct contents found = contents_of(&job, false);
            if (found.head != head || succeeded(&result.steps[1])) CHECK_EQUAL(found.head, next);
            CHECK_EQUAL(found.generations, GENERATION(found.head));
            kills += result.killed;
            committed += result.killed && found.head == next;
            head = found.head;
        }
        check_carries_on(&(struct job){.nodes = "012"}, next);
    }
    print_message("%ld kills, %ld of them after the commit\n", kills, committed);
}

static void with_one_version_kept_every_kill_leaves_a_whole_one(void **unused) {
    (void)unused;
    kill_saves(false);
}

static void every_kill_of_a_save_with_deltas_leaves_a_whole_chain(void **unused) {
    (void)unused;
    kill_saves(true);
}

static void pruning_reclaims_what_a_killed_save_left(void **unused) {
    (void)unused;
    struct job save = {"01", .options = {.reuse = CAIRN_REUSE_NEVER}, .steps = {SAVE(2)}};
    job_succeed(&(struct job){"01", .steps = {SAVE(1)}});
    size_t files = count_files(NODES, "");
    save.fault = (struct fault){FAULT_KILL, 0, count_calls(save, FAULT_KILL, 0) / 2, true};
    CHECK(job_run(&save).killed);
    CHECK_EQUAL(contents_of(&save, false).head, 1);
    CHECK(count_files(NODES, "") > files);

    job_succeed(&(struct job){"01", .steps = {STEP(PRUNE)}});
    CHECK_EQUAL(count_files(NODES, ""), files);
}

static void a_failed_read_reaches_a_slow_rank_as_the_same_error(void **unused) {
    (void)unused;
    job_succeed(&(struct job){"012", .options = {.copies = 1}, .steps = {SAVE(1)}});
    struct job load = {"012", .steps = {STEP(LOAD, .selector = "@1")}, .slow_rank = 2};
    load.fault = (struct fault){FAULT_READ, 1, count_calls(load, FAULT_READ, 1), true};

    /* job_run() compares the ranks' errors. */
    cairn_error error = job_run(&load).error;
    CHECK_EQUAL(error.status, CAIRN_DAMAGED);
    CHECK_CONTAINS(error.message, "rank 1", NODES "/1", "Input/output error");
}

static void a_rank_that_never_arrives_is_a_timeout(void **unused) {
    (void)unused;
    job_succeed(&(struct job){"012", .steps = {SAVE(1)}});
    snapshot(NODES, "history");
    struct job save = {"012", .steps = {SAVE(2)}};
    long calls = count_calls(save, FAULT_STOP, 1);
    save.options.timeout = 0.1;
    save.may_time_out = true;
    for (long nth = 1; nth < calls / 2; nth += long_tier() ? 3 : calls / 6) {
        test_context("stopped at call %ld", nth);
        snapshot("history", NODES);
        save.fault = (struct fault){.kind = FAULT_STOP, .rank = 1, .nth = nth};
        struct running running = job_start(&save);
        job_await_others(&running);
        CHECK(job_finish(&running).timed_out);
        CHECK_EQUAL(contents_of(&save, false).head, 1);
    }
}

/* The reader is stopped at each call in turn, while a job saves and deletes what it was reading. */
static void a_reader_gets_a_whole_version_or_an_error_and_holds_no_one_up(void **unused) {
    (void)unused;
    job_succeed(&(struct job){"01", .keep_last = 1, .steps = {SAVE(1)}});
    struct job reader = {"0", "1", .steps = {RESUME}};
    long calls = count_calls(reader, FAULT_STOP, 0);
    long loads = 0;
    for (long nth = 1; nth <= calls; nth += long_tier() ? 1 : 5) {
        test_context("stopped at call %ld", nth);
        reader.fault = (struct fault){.kind = FAULT_STOP, .nth = nth};
        struct running running = job_start(&reader);
        job_succeed(&(struct job){"01", .options = {.reuse = CAIRN_REUSE_NEVER},
                                  .steps = {SAVE(1 + (uint64_t)nth)}});
        cairn_error error = job_finish(&running).error;
        if (error.status != CAIRN_OK && error.status != CAIRN_NOT_FOUND)
            CHECK_EQUAL(error.status, CAIRN_DAMAGED);
        loads += error.status == CAIRN_OK;
    }
    CHECK(loads > 0);
}

static void copies_stream_in_bounded_memory(void **unused) {
    (void)unused;
    enum { COLUMNS = 1200000, SEGMENT = 60 * COLUMNS };
    struct job job = {"01", .columns = COLUMNS,
                      .steps = {SAVE(1), STEP(ARCHIVE, .word = NODES "/a")}};
    CHECK_BETWEEN(job_succeed(&job).tally.peak_bytes, MIB, SEGMENT / 2);
    CHECK(test_tree_bytes(NODES "/0") > 2 * (uint64_t)SEGMENT);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(with_one_version_kept_every_kill_leaves_a_whole_one),
        TEST(every_kill_of_a_save_with_deltas_leaves_a_whole_chain),
        TEST(pruning_reclaims_what_a_killed_save_left),
        TEST(a_failed_read_reaches_a_slow_rank_as_the_same_error),
        TEST(a_rank_that_never_arrives_is_a_timeout),
        TEST(a_reader_gets_a_whole_version_or_an_error_and_holds_no_one_up),
        TEST(copies_stream_in_bounded_memory),
    };
    return TEST_MAIN(tests, argc, argv);
}
