/* A job whose ranks are forked processes, so that they can be killed. Each opens the store, takes
 * the steps until one fails, and closes it.
 *
 * Whatever the fault, the test fails if a rank crashes, hangs, leaks memory, a mapping, a thread
 * or a descriptor, loads a wrong byte, or (unless one was killed) disagrees with another. */
#ifndef TESTS_FAULTS_JOB_H
#define TESTS_FAULTS_JOB_H

#include <sys/types.h>

#include "faults/harness/fault.h"
#include "faults/harness/sockets.h"
#include "faults/harness/trainer.h"
#include "support/scratch.h"

enum { MAX_STEPS = 8 };

/* All directories lie in this folder, each named by one character. */
#define NODES "nodes"

struct job {
    const char *nodes;     /* A character for each rank: its directory and its failure domain. */
    const char *further;   /* Directories that every rank also sees. */
    cairn_options options; /* `threads` defaults to 1, which makes the order of calls fixed. */
    uint64_t keep_last;
    uint64_t columns;   /* Of the trainer's tensors. */
    struct fault fault; /* A lasting kill takes the other ranks too. */
    int slow_rank;      /* Unless 0, a rank that pauses before each message. */
    bool may_time_out;  /* Otherwise `options.timeout` bounds only the wait for a lock. */
    const char *journal;
    struct step steps[MAX_STEPS];
};

struct result {
    cairn_error error;  /* The first, from opening to closing. */
    struct tally tally; /* Of the rank that the fault was for. */
    bool killed;
    bool timed_out;                  /* Some rank. */
    struct outcome steps[MAX_STEPS]; /* After a kill, a success if any rank was told so. */
};

#define SAVE(n) \
    { .verb = STEP_SAVE, .generation = (n) }
#define RESUME \
    { .verb = STEP_LOAD }
#define STEP(name, ...) \
    { .verb = STEP_##name, __VA_ARGS__ }

struct result job_run(const struct job *job);

/* The same, and every step must succeed. */
struct result job_succeed(const struct job *job);

struct running {
    const struct job *job;
    pid_t ranks[MAX_RANKS];
    struct rank_result *results;
};

/* Return when FAULT_STOP has stopped its rank, or that rank has finished without meeting it. */
struct running job_start(const struct job *job);

/* Wait for all other ranks to end while that one stays stopped. */
void job_await_others(const struct running *running);

struct result job_finish(struct running *running);

static inline bool succeeded(const struct outcome *outcome) {
    return outcome->ran && outcome->error.status == CAIRN_OK;
}

test_text node_path(char node);

#endif
