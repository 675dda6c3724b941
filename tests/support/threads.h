/* Ranks as threads of one process. Handles in one process lock each other out, and find shared
 * directories, as those of separate processes do. */
#ifndef TESTS_SUPPORT_THREADS_H
#define TESTS_SUPPORT_THREADS_H

#include "support/rank.h"

typedef struct test_plan {
    void (*body)(test_rank *);
    int ranks;
    bool on_disk;
} test_plan;

/* Entries for cmocka's list of tests. Each runs `function` on that many ranks, in a new scratch
 * directory. */
#define TEST_ON(ranks, function) TEST_ENTRY(#function, function, ranks, false)
#define TEST_ON_DISK(ranks, function) TEST_ENTRY(#function, function, ranks, true)
#define TEST_ENTRY(name, ...)                                                 \
    {                                                                         \
        name, test_plan_run, test_plan_enter, test_plan_leave, &(test_plan) { \
            __VA_ARGS__                                                       \
        }                                                                     \
    }

/* Run a list of tests, or those that match the pattern in the first argument. */
#define TEST_MAIN(tests, argc, argv)                        \
    (cmocka_set_test_filter((argc) > 1 ? (argv)[1] : NULL), \
     cmocka_run_group_tests(tests, NULL, NULL))

/* Run `body` on that many new threads, in the current directory, and raise the first failure. */
void test_run_ranks(int ranks, void (*body)(test_rank *), void *context);

/* A new group over the current job, for tests that call cairn_open_group() themselves. */
cairn_group test_new_group(test_rank *me);

int test_plan_enter(void **plan);
void test_plan_run(void **plan);
int test_plan_leave(void **plan);

#endif
