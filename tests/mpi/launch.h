/* The ranks of support/rank.h as MPI processes. */
#ifndef TESTS_MPI_LAUNCH_H
#define TESTS_MPI_LAUNCH_H

#include "support/support.h"

/* An entry for cmocka's list. It runs `function` on every rank, in one scratch directory. A
 * failure on any rank ends the job. */
#define TEST_ON_MPI(function)                               \
    {                                                       \
#function, test_mpi_run, NULL, NULL, &(test_plan) { \
            .body = (function)                              \
        }                                                   \
    }

void test_mpi_run(void **plan);

/* Start MPI, run the list and finish. The argument "multiple" asks for MPI_THREAD_MULTIPLE. */
#define TEST_MPI_MAIN(tests, argc, argv) \
    (test_mpi_start(argc, argv), test_mpi_finish(cmocka_run_group_tests(tests, NULL, NULL)))

void test_mpi_start(int argc, char **argv);
int test_mpi_finish(int failures);

#endif
