/* One rank of a test. Every rank runs the same function, in which jobs follow one another:
 *
 *      static void rows_load_on_fewer_ranks(test_rank *me) {
 *          test_shard w = test_whole("w", CAIRN_F32, SHAPE(13, 7));
 *          test_open(me, NULL);
 *          test_add_rows(me, w);
 *          test_save(me, 100);
 *          if (test_restart(me, 3)) {
 *              test_open(me, NULL);
 *              test_add_rows(me, w);
 *              LOAD(me, "latest", 100);
 *          }
 *      }
 *
 * Unless it says otherwise, a function here is called by all ranks of the current job. */
#ifndef TESTS_SUPPORT_RANK_H
#define TESTS_SUPPORT_RANK_H

#include <cairn.h>

#include "support/check.h"
#include "support/shards.h"

/* Seconds after which a wait for another rank is a hang. */
#define TEST_TIMEOUT 120.0

typedef struct test_rank test_rank;

/* How ranks reach each other: as threads, or through MPI. */
typedef struct test_transport {
    /* Wait for all ranks of the test, then connect the first `me->ranks` of them. */
    void (*regroup)(test_rank *me);
    void (*gather)(test_rank *me, const void *mine, void *all, size_t length);
    cairn_status (*open)(test_rank *me, const char *path, const cairn_options *options);
} test_transport;

struct test_rank {
    int rank;
    int ranks;          /* Of the current job. */
    cairn_store *store; /* This and the state are released when the job ends. */
    test_state state;
    cairn_error error;
    void *context;   /* The test's own, shared by all ranks. */
    bool one_thread; /* Stores opened from now on may use their group only on this thread. */
    const test_transport *transport;
    void *link; /* The transport's. */
};

/* The call, which was given &me->error, succeeds. Local. */
#define CHECK_OK(me, call) test_check_ok(__FILE__, __LINE__, me, call)

/* It fails with that status, and its message holds those words. Local. */
#define CHECK_REFUSED(me, call, status, ...) \
    test_check_refused(__FILE__, __LINE__, me, call, status, WORDS(__VA_ARGS__))

/* Likewise, with the same error on every rank. */
#define CHECK_ALL_FAIL(me, call, status, ...) \
    (CHECK_REFUSED(me, call, status, __VA_ARGS__), test_check_same_error(__FILE__, __LINE__, me))

/* Every shard of the state holds that generation. Local. */
#define CHECK_HOLDS(me, generation) test_check_holds(__FILE__, __LINE__, me, generation)

/* Blank the state, load it, and check that it holds that generation. */
#define LOAD(me, selector, generation) test_load(__FILE__, __LINE__, me, selector, generation)

/* End the job and start one of `ranks` ranks, with no store and an empty state. All ranks of the
 * test call this; it returns whether this one is in the job. */
bool test_restart(test_rank *me, int ranks);

/* Open the directory "node<rank>". A rank's domain defaults to the path that it names. */
void test_open(test_rank *me, const cairn_options *options);
void test_open_node(test_rank *me, int node, const cairn_options *options);
void test_open_at(test_rank *me, const char *path, const cairn_options *options);

/* These close the store that was open, if any. */
cairn_status test_try_open(test_rank *me, const char *path, const cairn_options *options);
void test_close(test_rank *me);

/* Add a shard to the state, or this rank's share of its rows. Local. */
test_shard *test_add(test_rank *me, test_shard shard);
test_shard *test_add_rows(test_rank *me, test_shard whole);

/* Fill the state with the generation `iteration`, and save it. */
cairn_status test_try_save(test_rank *me, uint64_t iteration, const cairn_save_options *options);
void test_save(test_rank *me, uint64_t iteration);

cairn_status test_try_load(test_rank *me, const char *selector, const cairn_load_options *options,
                           cairn_report **report);

/* The trainer's own collectives, apart from any store's. */
void test_barrier(test_rank *me);
uint64_t test_sum(test_rank *me, uint64_t mine);
uint64_t test_broadcast(test_rank *me, uint64_t from_rank_0);

/* For transports: run a test's body on one rank, and release what it leaves. */
void test_rank_run(test_rank *me, void (*body)(test_rank *));

void test_check_ok(const char *file, int line, const test_rank *me, cairn_status status);
void test_check_refused(const char *file, int line, const test_rank *me, cairn_status status,
                        cairn_status expected, const char *const *words);
void test_check_same_error(const char *file, int line, test_rank *me);
void test_check_holds(const char *file, int line, const test_rank *me, uint64_t generation);
void test_load(const char *file, int line, test_rank *me, const char *selector,
               uint64_t generation);

#endif
