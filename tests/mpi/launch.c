#include "launch.h"

#include <cairn_mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static MPI_Comm job = MPI_COMM_NULL;

/* A blocking call would spin, and starve other ranks where they outnumber the cores. */
static void await(MPI_Request *request) {
    for (int done = 0; MPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        usleep(100);
}

static void regroup(test_rank *me) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    await(&request);
    if (job != MPI_COMM_NULL) MPI_Comm_free(&job);
    MPI_Comm_split(MPI_COMM_WORLD, me->rank < me->ranks ? 0 : MPI_UNDEFINED, me->rank, &job);
}

static void gather(test_rank *me, const void *mine, void *all, size_t length) {
    (void)me;
    MPI_Request request;
    MPI_Iallgather(mine, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE, job, &request);
    await(&request);
}

static cairn_status open_store(test_rank *me, const char *path, const cairn_options *options) {
    return cairn_open_mpi(job, path, options, &me->store, &me->error);
}

static const test_transport transport = {regroup, gather, open_store};

static void run_plan(void *plan) {
    char scratch[PATH_MAX] = "";
    test_rank me = {.transport = &transport};
    MPI_Comm_rank(MPI_COMM_WORLD, &me.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &me.ranks);
    if (me.rank == 0) {
        test_scratch_enter(false);
        CHECK(getcwd(scratch, sizeof scratch) != NULL);
    }
    MPI_Bcast(scratch, sizeof scratch, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(chdir(scratch) == 0);
    test_rank_run(&me, ((const test_plan *)plan)->body);
    if (me.rank == 0) test_scratch_leave();
}

void test_mpi_run(void **plan) {
    test_outcome outcome;
    test_catch(run_plan, *plan, &outcome);
    if (outcome.result == TEST_PASSED) return;
    fprintf(stderr, "%s\n", outcome.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

void test_mpi_start(int argc, char **argv) {
    int wanted = argc > 1 && !strcmp(argv[1], "multiple") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided = 0;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    if (provided < wanted) MPI_Abort(MPI_COMM_WORLD, 77);
}

int test_mpi_finish(int failures) {
    /* Over TCP, MPICH can hang if one rank still polls after another has begun to finalize. */
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(100000);
    MPI_Finalize();
    return failures;
}
