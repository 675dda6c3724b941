/* Faults in saves and loads of several chunks on a real disk, where direct I/O has rules of
 * alignment and a load finds nothing in the page cache. */
#include <string.h>

#include "faults/harness/nodes.h"

static const struct job first_save = {"0", .columns = SEVERAL_CHUNKS, .steps = {SAVE(1)}};
static const struct job second_save = {"0", .columns = SEVERAL_CHUNKS, .steps = {SAVE(2)}};
static const struct job load = {"0", .columns = SEVERAL_CHUNKS, .steps = {RESUME}};

static int enter_disk(void **unused) {
    (void)unused;
    test_scratch_enter(true);
    return 0;
}

/* Strike each of the job's calls in turn. The job may fail only if the call was not one of the
 * `optional` functions, which must all be among those struck. */
static void strike_each_call(struct job job, enum fault_kind kind, const char *const *optional) {
    job_succeed(&first_save);
    snapshot(NODES, "history");
    long calls = count_calls(job, kind, 0);
    unsigned seen = 0;
    for (long nth = 1; nth <= calls; nth++) {
        job.fault = (struct fault){.kind = kind, .nth = nth};
        struct result result = job_run(&job);
        test_context("call %ld (%s)", nth, result.tally.struck);
        /* LMDB reads its header from a memory file, where no real read is short. */
        bool is_lmdbs = strstr(result.error.message, "MDB_INVALID") != NULL;
        for (unsigned i = 0; optional[i] && !is_lmdbs; i++) {
            if (strcmp(result.tally.struck, optional[i]) != 0) continue;
            if (result.error.status != CAIRN_OK) FAIL("%s", result.error.message);
            seen |= 1U << i;
        }
        if (is_snapshot("history", NODES)) continue;
        uint64_t head = job_succeed(&load).steps[0].generation;
        CHECK(head == 2 || (head == 1 && !succeeded(&result.steps[0])));
        snapshot("history", NODES);
    }
    for (unsigned i = 0; optional[i]; i++) {
        if (!(seen & 1U << i)) FAIL("the job never called %s", optional[i]);
    }
}

/* What is left of a short direct transfer is not aligned, so the kernel refuses it. */
static void a_save_goes_on_after_a_short_transfer(void **unused) {
    (void)unused;
    strike_each_call(second_save, FAULT_SHORT, WORDS("pread"));
}

static void a_save_does_without_preallocation(void **unused) {
    (void)unused;
    strike_each_call(second_save, FAULT_FULL_DISK, WORDS("fallocate"));
}

static void a_load_does_without_knowing_what_is_cached(void **unused) {
    (void)unused;
    strike_each_call(load, FAULT_CALL, WORDS("mmap", "mincore"));
}

#define DISK_TEST(function) cmocka_unit_test_setup_teardown(function, enter_disk, nodes_leave)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_save_goes_on_after_a_short_transfer),
        DISK_TEST(a_save_does_without_preallocation),
        DISK_TEST(a_load_does_without_knowing_what_is_cached),
    };
    return TEST_MAIN(tests, argc, argv);
}
