/* What tests ask of the directories after a job. */
#ifndef TESTS_FAULTS_NODES_H
#define TESTS_FAULTS_NODES_H

#include "faults/harness/job.h"
#include "support/files.h"
#include "support/support.h"

/* A test that runs in a scratch directory, on no ranks of its own. */
#define TEST(function) cmocka_unit_test_setup_teardown(function, nodes_enter, nodes_leave)
int nodes_enter(void **unused);
int nodes_leave(void **unused);

/* Whether CAIRN_TEST_LONG asks for the long tier. */
bool long_tier(void);

/* The head of a store and the versions that have data, as generations. Zero if it is empty. */
struct contents {
    uint64_t head;
    uint64_t generations;
};

/* What a new job like this one finds. The store must verify, unless it may be `degraded`, and
 * every version must load, the head without falling back. */
struct contents contents_of(const struct job *like, bool degraded);

/* A new job saves that generation and keeps no other, after which nothing else is left on disk. */
void check_carries_on(const struct job *like, uint64_t generation);

/* How many calls of that kind the job makes on that rank. Leaves the store as it was. */
long count_calls(struct job job, enum fault_kind kind, int rank);

#endif
