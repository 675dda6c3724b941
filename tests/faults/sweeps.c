/* Strike the first call of an operation, then the second, until none is left, on each rank in turn.
 * After each, a new job must find the store sound, as it was or as it was meant to become. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "faults/harness/nodes.h"

#define G GENERATION

struct scenario {
    const char *name;
    struct job history; /* Run once, without faults. */
    const char *lost;   /* A directory that is then removed. */
    struct job job;     /* Of one step. */
    struct contents before;
    struct contents after;
};

/* The quick tier tries a share of the calls of the first ones, and one call of each other. */
enum { MAIN_SCENARIOS = 4 };

static const struct scenario scenarios[] = {
    {"save", .history = {"01", .keep_last = 1, .steps = {SAVE(2)}},
     .job = {"01", .steps = {SAVE(3)}}, .before = {2, G(2)}, .after = {3, G(3)}},
    {"load from peers", .history = {"01", .options = {.copies = 1}, .steps = {SAVE(1), SAVE(2)}},
     .job = {"10", .steps = {RESUME}}, .before = {2, G(1) | G(2)}, .after = {2, G(1) | G(2)}},
    {"rollback", .history = {"01", .steps = {SAVE(1), SAVE(2)}},
     .job = {"01", .steps = {STEP(ROLLBACK, .generation = 1, .selector = "@1")}},
     .before = {2, G(1) | G(2)}, .after = {1, G(1) | G(2)}},
    {"prune", .history = {"01", .steps = {SAVE(1), SAVE(2)}},
     .job = {"01", .steps = {STEP(PRUNE, .keep = 1)}}, .before = {2, G(1) | G(2)},
     .after = {2, G(2)}},
    {"first save", .job = {"01", .steps = {SAVE(1)}}, .after = {1, G(1)}},
    {"save by one process", .history = {"0", .keep_last = 1, .steps = {SAVE(2)}},
     .job = {"0", .steps = {SAVE(3)}}, .before = {2, G(2)}, .after = {3, G(3)}},
    {"save by more ranks, two in one directory", .history = {"01", .steps = {SAVE(1)}},
     .job = {"001", .steps = {SAVE(2)}}, .before = {1, G(1)}, .after = {2, G(1) | G(2)}},
    {"asynchronous compressed save of several chunks on two threads",
     .history = {"01", .columns = SEVERAL_CHUNKS, .keep_last = 1, .steps = {SAVE(1)}},
     .job = {"01", .columns = SEVERAL_CHUNKS, .options = {.compress = true, .threads = 2},
             .steps = {STEP(SAVE_ASYNC, .generation = 2)}},
     .before = {1, G(1)}, .after = {2, G(2)}},
    {"save of a delta",
     .history = {"01", .options = {.delta = true}, .keep_last = 1, .columns = 4000,
                 .steps = {SAVE(1), SAVE(2)}},
     .job = {"01", .options = {.delta = true}, .columns = 4000, .steps = {SAVE(3)}},
     .before = {2, G(2)}, .after = {3, G(3)}},
    {"load of a chain",
     .history = {"0", .options = {.delta = true}, .keep_last = 1,
                 .steps = {SAVE(1), SAVE(2), SAVE(3), SAVE(4)}},
     .job = {"0", .steps = {RESUME}}, .before = {4, G(4)}, .after = {4, G(4)}},
    {"save after losing a directory", .history = {"012", .keep_last = 1, .steps = {SAVE(1)}},
     .lost = NODES "/1", .job = {"012", .steps = {SAVE(2)}}, .before = {1, G(1)},
     .after = {2, G(2)}},
    {"verify", .history = {"01", .steps = {SAVE(1)}}, .job = {"01", .steps = {STEP(VERIFY)}},
     .before = {1, G(1)}, .after = {1, G(1)}},
    {"repair", .history = {"01", .steps = {SAVE(1)}}, .lost = NODES "/1",
     .job = {"01", .steps = {STEP(REPAIR)}}, .before = {1, G(1)}, .after = {1, G(1)}},
    {"archive", .history = {"01", .options = {.copies = 1}, .steps = {SAVE(1)}},
     .job = {"01", .steps = {STEP(ARCHIVE, .word = NODES "/a")}}, .before = {1, G(1)},
     .after = {1, G(1)}},
};

struct sweep {
    enum fault_kind kind;
    bool lasting;
    bool retry; /* Repeat the step on the same handle, with the fault gone. */
    bool basic; /* The long tier tries every call, not every fifth. */
};

static bool same(struct contents one, struct contents other) {
    return one.head == other.head && one.generations == other.generations;
}

static void check_status(const struct job *job, const struct result *result) {
    cairn_status status = result->error.status;
    bool expected = status == CAIRN_OK;
    switch (job->fault.kind) {
    case FAULT_KILL:
        CHECK(result->killed);
        expected |= status == CAIRN_DISCONNECTED;
        break;
    case FAULT_ALLOCATION:
        /* Want of memory is not damage. */
        CHECK(!result->steps[0].fell_back);
        expected |= status == CAIRN_NO_MEMORY;
        break;
    case FAULT_FULL_DISK:
        expected |= status == CAIRN_NO_SPACE;
        break;
    case FAULT_SHORT:
        /* LMDB does not go on after a short write, but takes it for a full disk. */
        expected |= status == CAIRN_NO_SPACE || status == CAIRN_IO || status == CAIRN_DAMAGED;
        break;
    default:
        expected |= status == CAIRN_IO || status == CAIRN_DAMAGED;
    }
    if (!expected) FAIL("%s: %s", cairn_status_name(status), result->error.message);
}

/* An interrupted archive is empty or whole, and the next attempt completes it. */
static void check_archive(const struct scenario *scenario, bool told_so) {
    struct job archive = {.nodes = "a"};
    struct contents found = contents_of(&archive, false);
    CHECK(same(found, scenario->after) || (!told_so && found.head == 0));
    job_succeed(&scenario->job);
    CHECK(same(contents_of(&archive, false), scenario->after));
    CHECK_EQUAL(count_files(NODES "/a", ".tmp"), 0);
}

static void check_store(const struct scenario *scenario, const struct result *result) {
    const struct outcome *step = &result->steps[0];
    if (step->generation && step->generation != scenario->after.head) CHECK(step->fell_back);

    struct contents found = scenario->before;
    if (!is_snapshot("history", NODES))
        found = contents_of(&scenario->job, scenario->lost && !succeeded(step));
    bool may_be_old = !succeeded(step);
    bool may_be_new = result->error.status != CAIRN_NO_SPACE;
    if (!(may_be_old && same(found, scenario->before)) &&
        !(may_be_new && same(found, scenario->after)) &&
        !(same(scenario->before, scenario->after) && same(found, scenario->after)))
        FAIL("found head %" PRIu64 " of %#" PRIx64 " after: %s", found.head, found.generations,
             result->error.message);
    if (scenario->job.steps[0].verb == STEP_ARCHIVE) check_archive(scenario, succeeded(step));
}

static void check_retry(const struct scenario *scenario, const struct result *result) {
    if (!result->steps[0].ran) return;
    if (!succeeded(&result->steps[1])) FAIL("the retry: %s", result->steps[1].error.message);
    CHECK_EQUAL(contents_of(&scenario->job, false).head, scenario->after.head);
}

/* False if the fault never struck: with threads, the number of calls varies a little. */
static bool try_fault(const struct scenario *scenario, const struct sweep *sweep, int rank,
                      long nth) {
    enum { CARRY_ON_EVERY = 4 };
    struct job job = scenario->job;
    job.fault = (struct fault){sweep->kind, rank, nth, sweep->lasting};
    if (sweep->retry) {
        job.steps[1] = job.steps[0];
        job.steps[1].spared = true;
    }
    test_text trial = test_format("%s, %s %ld on rank %d", scenario->name,
                                  fault_kind_name(sweep->kind), nth, rank);
    test_context("%s", trial.text);
    struct result result = job_run(&job);
    if (result.tally.calls >= nth) {
        test_context("%s (%s)", trial.text, result.tally.struck);
        check_status(&job, &result);
        (sweep->retry ? check_retry : check_store)(scenario, &result);
    }
    if (!is_snapshot("history", NODES)) {
        if (nth % CARRY_ON_EVERY == 0) check_carries_on(&scenario->job, 9);
        snapshot("history", NODES);
    }
    return result.tally.calls >= nth;
}

static long sweep_scenario(const struct scenario *scenario, const struct sweep *sweep, long stride,
                           test_random *random) {
    test_context("%s", scenario->name);
    test_remove_tree(NODES);
    if (scenario->history.nodes) job_succeed(&scenario->history);
    if (scenario->lost) test_remove_tree(scenario->lost);
    snapshot(NODES, "history");
    uint64_t history = test_tree_hash("history");
    CHECK(same(contents_of(&scenario->job, scenario->lost), scenario->before));

    long faults = 0;
    for (int rank = 0; scenario->job.nodes[rank]; rank++) {
        long calls = count_calls(scenario->job, sweep->kind, rank);
        long step = stride < calls ? stride : calls;
        if (calls == 0) continue;
        for (long nth = 1 + (long)test_random_below(random, step); nth <= calls; nth += step)
            faults += try_fault(scenario, sweep, rank, nth);
    }
    /* No file was changed in place, so whatever held the very same files was as sound as this. */
    CHECK(test_tree_hash("history") == history);
    return faults;
}

static void run_sweep(struct sweep sweep) {
    test_random random = {test_seed(1) + 4 * sweep.kind + 2 * sweep.lasting + sweep.retry};
    long faults = 0;
    for (size_t i = 0; i < COUNT(scenarios); i++) {
        long stride = sweep.basic && i < MAIN_SCENARIOS ? 23 : LONG_MAX;
        if (long_tier()) stride = sweep.basic ? 1 : 5;
        faults += sweep_scenario(&scenarios[i], &sweep, stride, &random);
    }
    CHECK(faults > 0);
    print_message("%ld faults\n", faults);
}

#define SWEEP(name, ...)                        \
    static void name(void **unused) {           \
        (void)unused;                           \
        run_sweep((struct sweep){__VA_ARGS__}); \
    }

SWEEP(any_call_may_fail, .kind = FAULT_CALL, .basic = true)
SWEEP(any_allocation_may_fail, .kind = FAULT_ALLOCATION, .basic = true)
SWEEP(calls_may_fail_for_good, .kind = FAULT_CALL, .lasting = true)
SWEEP(allocations_may_fail_for_good, .kind = FAULT_ALLOCATION, .lasting = true)
SWEEP(any_transfer_may_be_short, .kind = FAULT_SHORT)
SWEEP(the_disk_may_fill_at_any_point, .kind = FAULT_FULL_DISK, .lasting = true, .basic = true)
SWEEP(any_rank_may_be_killed_at_any_point, .kind = FAULT_KILL, .basic = true)
SWEEP(a_handle_works_after_a_failed_call, .kind = FAULT_CALL, .retry = true)
SWEEP(a_handle_works_after_a_failed_allocation, .kind = FAULT_ALLOCATION, .retry = true)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(any_call_may_fail),
        TEST(any_allocation_may_fail),
        TEST(calls_may_fail_for_good),
        TEST(allocations_may_fail_for_good),
        TEST(any_transfer_may_be_short),
        TEST(the_disk_may_fill_at_any_point),
        TEST(any_rank_may_be_killed_at_any_point),
        TEST(a_handle_works_after_a_failed_call),
        TEST(a_handle_works_after_a_failed_allocation),
    };
    return TEST_MAIN(tests, argc, argv);
}
