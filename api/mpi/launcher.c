#include "launcher.h"

#include <stdio.h>
#include <stdlib.h>

/* One launcher can run inside another, so the first variable that is set decides. SLURM_NTASKS is
 * not listed because a batch script has it too, where a single process is no mistake. */
static const struct launcher {
    const char *variable; /* Holds the number of tasks. */
    const char *remedy;
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "use the mpiexec of the MPI that the program was built with"},
    {"PMI_SIZE", "use the launcher of the MPI that the program was built with"},
    {"WORLD_SIZE", "start an MPI program with mpiexec or srun, not with torchrun"},
    {"SLURM_STEP_NUM_TASKS", "give srun --mpi=pmi2 for MPICH, or --mpi=pmix for Open MPI"},
};

bool launcher_mismatch(char *warning, size_t size) {
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        const char *text = getenv(launchers[i].variable);
        long tasks = text != NULL ? strtol(text, NULL, 10) : 0;
        if (tasks < 1) continue;
        if (tasks == 1) return false;
        (void)snprintf(warning, size,
                       "%s is %ld, but MPI reports one rank, so each task works alone, as if it "
                       "had the store to itself; %s",
                       launchers[i].variable, tasks, launchers[i].remedy);
        return true;
    }
    return false;
}
