/* cairn-mpi: the program as the ranks of an MPI job. */
#include <stdlib.h>

#include "cairn_mpi.h"
#include "program.h"

static int least_in_world(int number) {
    int least = number;
    MPI_Allreduce(&number, &least, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return least;
}

static cairn_status open_in_world(const char *path, const cairn_options *options,
                                  cairn_store **store, cairn_error *error) {
    return cairn_open_mpi(MPI_COMM_WORLD, path, options, store, error);
}

static void abandon_world(void) {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

int main(int argc, char **argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    struct launcher launcher = {.program = "cairn-mpi",
                                .least = least_in_world,
                                .open = open_in_world,
                                .abandon = abandon_world,
                                .expands_rank = true};
    MPI_Comm_rank(MPI_COMM_WORLD, &launcher.rank);
    int status = program_run(&launcher, argc, argv);
    MPI_Finalize();
    return status;
}
