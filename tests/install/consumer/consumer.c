/* usage: consumer STORE NAME. Saves a value of that name. */
#include <stdio.h>
#include <string.h>

#ifdef WITH_MPI
#include <cairn_mpi.h>
#else
#include <cairn.h>
#endif

int main(int argc, char **argv) {
    if (argc != 3 || strcmp(cairn_version(), CAIRN_VERSION) != 0) return 2;
    cairn_store *store = NULL;
    cairn_state *state = NULL;
    cairn_error error;
#ifdef WITH_MPI
    MPI_Init(NULL, NULL);
    cairn_status status = cairn_open_mpi(MPI_COMM_WORLD, argv[1], NULL, &store, &error);
#else
    cairn_status status = cairn_open(argv[1], NULL, &store, &error);
#endif
    cairn_value value = {.size = sizeof value, .name = argv[2], .data = "x", .length = 1};
    if (status == CAIRN_OK) status = cairn_state_new(&state, &error);
    if (status == CAIRN_OK) status = cairn_state_set_value(state, &value, &error);
    if (status == CAIRN_OK) status = cairn_save(store, 1, state, NULL, &error);
    if (status != CAIRN_OK) fprintf(stderr, "%s\n", error.message);
    cairn_state_free(state);
    cairn_close(store, NULL);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return status != CAIRN_OK;
}
