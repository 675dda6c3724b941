#include "base/workers.h"

#include <stdatomic.h>

#include "base/host.h"

#undef fail /* cmocka has one too. */
#include "support/support.h"

enum { ITEMS = 200, THREADS = 2, WORKERS = 6 };

struct counts {
    atomic_int runs[ITEMS];
    atomic_int computing;
    atomic_int began_waiting;
    atomic_bool too_many;
};

static void compute(struct counts *counts) {
    if (++counts->computing > THREADS) counts->too_many = true;
    sleep_seconds(1e-4);
    counts->computing--;
}

/* No wait ends until every worker is in one. */
static cairn_status compute_and_wait(void *context, unsigned worker, size_t item,
                                     cairn_error *error) {
    struct counts *counts = context;
    compute(counts);
    work_begin_io();
    counts->began_waiting++;
    double deadline = seconds_monotonic() + TEST_TIMEOUT;
    while (counts->began_waiting < WORKERS && seconds_monotonic() < deadline) sleep_seconds(1e-3);
    work_end_io();
    compute(counts);
    counts->runs[item]++;
    if (counts->began_waiting >= WORKERS && worker < WORKERS) return CAIRN_OK;
    error_set(error, CAIRN_TIMEOUT, "the workers did not wait at once");
    return CAIRN_TIMEOUT;
}

static void all_workers_wait_at_once_but_few_compute(test_rank *me) {
    struct counts counts = {0};
    struct work work = {ITEMS, THREADS, &counts, compute_and_wait, WORKERS};
    CHECK_OK(me, work_run(&work, &me->error));
    CHECK(!counts.too_many);
    for (size_t i = 0; i < ITEMS; i++) CHECK_EQUAL(counts.runs[i], 1);
}

static cairn_status fail_at_7(void *context, unsigned worker, size_t item, cairn_error *error) {
    (void)worker;
    ((struct counts *)context)->runs[item]++;
    if (item != 7) return CAIRN_OK;
    error_set(error, CAIRN_IO, "item 7");
    return CAIRN_IO;
}

static void a_failure_ends_the_work(test_rank *me) {
    struct counts counts = {0};
    struct work work = {ITEMS, 1, &counts, .run = fail_at_7};
    CHECK_REFUSED(me, work_run(&work, &me->error), CAIRN_IO, "item 7");
    CHECK_EQUAL(counts.runs[8], 0);
    work.threads = WORKERS;
    CHECK_REFUSED(me, work_run(&work, &me->error), CAIRN_IO, "item 7");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, all_workers_wait_at_once_but_few_compute),
        TEST_ON(1, a_failure_ends_the_work),
    };
    return TEST_MAIN(tests, argc, argv);
}
