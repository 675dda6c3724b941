/* What a fragment of C in the documentation may take for granted: an open `store` with iterations
 * 100 to 300, the `state` that they were saved from, and the other parameters of fragment(). */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef WITH_MPI
#include <cairn_mpi.h>
#else
#include <cairn.h>
#endif

enum { ROWS = 6, COLUMNS = 4 };

/* A fragment fails by leaving a failure in `error`. It may declare any of the names anew. */
static cairn_error fragment(cairn_store *store, cairn_state *state, float *weights,
                            uint64_t iteration, double loss) {
    cairn_error error = {0};
    (void)store, (void)state, (void)weights, (void)iteration, (void)loss;
    {
#ifdef FRAGMENT
#include FRAGMENT
#endif
        return error;
    }
}

int main(void) {
#ifdef WITH_MPI
    MPI_Init(NULL, NULL);
#endif
    static float weights[ROWS * COLUMNS];
    cairn_shard shard = {.size = sizeof shard,
                         .name = "fc.weight",
                         .dtype = CAIRN_F32,
                         .ndim = 2,
                         .shape = (uint64_t[]){ROWS, COLUMNS},
                         .data = weights};
    cairn_store *store = NULL;
    cairn_state *state = NULL;
    cairn_error error = {0};
    char path[] = "earlier-XXXXXX";
    cairn_status status = cairn_open(mkdtemp(path), NULL, &store, &error);
    if (status == CAIRN_OK) status = cairn_state_new(&state, &error);
    if (status == CAIRN_OK) status = cairn_state_add(state, &shard, &error);
    for (uint64_t iteration = 100; iteration <= 300 && status == CAIRN_OK; iteration += 100) {
        cairn_metric loss = {"loss", 100.0 / (double)iteration};
        cairn_save_options options = {.size = sizeof options, .metrics = &loss, .metric_count = 1};
        status = cairn_save(store, iteration, state, &options, &error);
    }
    if (status == CAIRN_OK) error = fragment(store, state, weights, 400, 0.25);
    if (error.status != CAIRN_OK) fprintf(stderr, "%s\n", error.message);
    cairn_close(store, NULL);
    cairn_state_free(state);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return error.status == CAIRN_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
