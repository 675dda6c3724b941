/* The program, for one process or for the ranks of an MPI job. */
#ifndef CAIRN_CLI_PROGRAM_H
#define CAIRN_CLI_PROGRAM_H

#include "cairn.h"

/* All that differs between `cairn` and `cairn-mpi`. */
struct launcher {
    const char *program;
    int rank;
    /* The least of all ranks' numbers. Collective. */
    int (*least)(int number);
    cairn_status (*open)(const char *path, const cairn_options *options, cairn_store **store,
                         cairn_error *error);
    /* End all ranks, when some cannot be reached. May be NULL. */
    void (*abandon)(void);
    bool expands_rank; /* "{rank}" in the name of a directory or domain. */
};

/* Returns the exit status. */
int program_run(const struct launcher *launcher, int argc, char **argv);

#endif
