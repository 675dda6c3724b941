/* A launcher is the program that starts a job's tasks, such as srun or mpiexec. If it does not
 * match the MPI library, every task runs as rank 0 of 1, and MPI reports no error. */
#ifndef CAIRN_MPI_LAUNCHER_H
#define CAIRN_MPI_LAUNCHER_H

#include <stdbool.h>
#include <stddef.h>

/* For a process whose MPI_COMM_WORLD has one rank: whether the environment shows that it is one of
 * several tasks. If so, `warning` receives a line that gives the cause and the remedy. */
bool launcher_mismatch(char *warning, size_t size);

#endif
