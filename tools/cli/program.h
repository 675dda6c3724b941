/* The body of the command-line program. A launcher is what differs between `cairn`, which is one
 * process, and `cairn-mpi`, which runs as the ranks of an MPI job. */
#ifndef CAIRN_CLI_PROGRAM_H
#define CAIRN_CLI_PROGRAM_H

#include "cairn.h"

/* Filled by main.c or main_mpi.c. */
struct launcher {
    const char *program;
    int rank;
    /* Returns the minimum of all ranks' numbers. Collective. */
    int (*least)(int number);
    cairn_status (*open)(const char *path, const cairn_options *options, cairn_store **store,
                         cairn_error *error);
    /* End all ranks, when some cannot be reached. May be NULL. */
    void (*abandon)(void);
    bool expands_rank; /* Whether "{rank}" in a path or domain becomes the rank's number. */
};

/* Returns the exit status. */
int program_run(const struct launcher *launcher, int argc, char **argv);

#endif
