/* A run is one training run on a simulated cluster: its nodes, its archive and its oracle. An
 * allocation is one job of the run, on the nodes that the scheduler gave it. The functions here
 * take one step of an allocation, tell the oracle, and check the outcome against the promises. */
#ifndef TESTS_ARCHIVE_ALLOCATIONS_RUN_H
#define TESTS_ARCHIVE_ALLOCATIONS_RUN_H

#include <stdio.h>

#include "archive/allocations/archive.h"
#include "archive/allocations/oracle.h"

/* What has happened, to show that the random schedules reach every kind of event. */
enum event {
    EVENT_ALLOCATION,
    EVENT_CHECKED_RESUME,
    EVENT_START_IN_OUTAGE,
    EVENT_EXCUSED_START,
    EVENT_CONFIRMED_FIRST_SAVE,
    EVENT_CONFIRMED_ROLLBACK,
    EVENT_CONFIRMED_SHELL_ROLLBACK,
    EVENT_KILL_IN_A_CALL,
    EVENT_LATE_WAKE,
    EVENT_CONFLICT,
    EVENT_KINDS
};

struct allocation {
    int number;
    struct driven_job job;
    struct job_setup setup;
    node_set nodes;
    struct command command; /* The last one, which a paused job has yet to finish. */
    struct fault fault;     /* To arm with the next command. */
    bool paused;
    bool disturbed; /* It has met an outage, a delay or another writer, so its calls may fail. */
    int head;       /* The version that it last loaded or saved. */
    int decision;   /* Its last one, or 0. */
    bool confirmed; /* Whether that decision was. */
    enum { UNFENCED, SAVED_WHILE_FENCED, HAS_SEEN_FENCE } fence;
};

enum { MAX_ALLOCATIONS = 3 }; /* At one time: two jobs and an operator. */

struct run {
    struct oracle oracle;
    struct allocation allocations[MAX_ALLOCATIONS];
    struct reply reply; /* To the last command. */
    FILE *trace;        /* A line for each step, to be shown after a failure. */
    long events[EVENT_KINDS];
};

static inline bool is_live(const struct allocation *allocation) {
    return allocation->job.ranks > 0;
}

static inline bool is_running(const struct allocation *allocation) {
    return is_live(allocation) && !allocation->paused;
}

void run_set_archive(struct run *run, enum archive_state state);

/* Open the archive alone, as from a login node, and check it. Its log is left in `run->reply`. */
void run_check_archive(struct run *run);

/* Launch a job and open the store. It has ended afterwards if that failed. */
struct allocation *run_open(struct run *run, const struct job_setup *setup);

/* The same, and then resume from "latest". */
struct allocation *run_start(struct run *run, const struct job_setup *setup);

/* Take a step, unless the job has ended or is paused. `version` is what a rollback or a peek
 * selects. The job ends if the step fails. */
void run_step(struct run *run, struct allocation *allocation, enum action action,
              const struct listed *version);

void run_wake(struct run *run, struct allocation *allocation);
void run_kill(struct run *run, struct allocation *allocation);

#endif
