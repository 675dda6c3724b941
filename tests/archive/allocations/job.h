/* A job whose ranks are processes that the test drives one command at a time. So the test can
 * interleave jobs, and start an outage between two steps. A job can be made to die or to pause at
 * any call to the file system or to its group, on any of its threads.
 *
 * Every save has a number of its own, its generation, from which all of its bytes follow. A rank
 * that loads anything but the bytes of one generation fails the test. */
#ifndef TESTS_ARCHIVE_ALLOCATIONS_JOB_H
#define TESTS_ARCHIVE_ALLOCATIONS_JOB_H

#include <sys/types.h>

#include "faults/harness/fault.h"
#include "faults/harness/sockets.h"
#include "support/scratch.h"

enum { MAX_GENERATIONS = 512, ID_SIZE = 17 };

struct job_setup {
    /* A digit for each rank, which names its node. If empty, one rank opens the archive alone. */
    char nodes[MAX_RANKS + 1];
    bool has_archive;
    bool is_tool; /* Opens the store as the command line does. */
    uint64_t archive_every;
    uint64_t keep_last;
    uint64_t archive_keep_last;
    double timeout;
};

enum action {
    DO_OPEN,
    DO_LOAD,
    DO_PEEK,
    DO_SAVE,
    DO_SAVE_ASYNC,
    DO_ROLLBACK,
    DO_MOVE_HEAD, /* A rollback that loads nothing, as from the shell. */
    DO_WAIT,
    DO_ARCHIVE_NOW,
    DO_LIST,
    DO_CLOSE
};

struct command {
    enum action action;
    char selector[32];
    int generation; /* To save, or that the selector is known to name. */
    uint64_t iteration;
    struct fault fault; /* Unless FAULT_NONE, it is armed before the action and stays armed. */
};

/* A version as the log describes it. */
struct listed {
    int generation;
    uint64_t number;
    char id[ID_SIZE];
    bool is_head;
    bool on_line;
    bool on_nodes;
    bool archived;
};

struct reply {
    enum { REPLY_DONE, REPLY_KILLED, REPLY_PAUSED } ending; /* The rest is set only if done. */
    cairn_error error;
    char warning[512]; /* The first that any rank was given. */
    double seconds;
    int generation; /* This and the next two describe the version that was loaded or saved. */
    uint64_t iteration;
    char id[ID_SIZE];
    size_t count; /* For DO_LIST, newest first. */
    struct listed versions[MAX_GENERATIONS];
};

struct driven_job {
    int ranks; /* 0 when the job has ended. */
    pid_t processes[MAX_RANKS];
    int channels[MAX_RANKS];
    bool replied[MAX_RANKS];
    struct rank_reply *replies; /* In memory that the ranks share with the test. */
    double started;             /* The current command. */
};

test_text node_directory(char node);

void job_launch(struct driven_job *job, const struct job_setup *setup);

/* Returns when all ranks have done the command, or a fault has struck one. Then all the others
 * are killed or paused too. */
void job_command(struct driven_job *job, const struct command *command, struct reply *reply);

/* Let a paused job finish its command. */
void job_wake(struct driven_job *job, struct reply *reply);

/* Kill the ranks, unless the job has ended. */
void job_kill(struct driven_job *job);

#endif
