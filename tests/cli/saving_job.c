/* saving_job STORE: saves with keep-last 1 until its standard input ends, and prints a line after
 * the first. Every element of the tensor "w" is the iteration. */
#include <cairn.h>
#include <poll.h>
#include <stdio.h>

enum { ELEMENTS = 300000 };

int main(int argc, char **argv) {
    static float weights[ELEMENTS];
    const cairn_retention retention = {.size = sizeof retention, .keep_last = 1};
    const cairn_options options = {.size = sizeof options, .retention = &retention};
    const cairn_shard shard = {.size = sizeof shard,
                               .name = "w",
                               .dtype = CAIRN_F32,
                               .ndim = 1,
                               .shape = (const uint64_t[]){ELEMENTS},
                               .data = weights};
    cairn_store *store = NULL;
    cairn_state *state = NULL;
    cairn_error error;
    cairn_status status = cairn_open(argv[argc - 1], &options, &store, &error);
    if (status == CAIRN_OK) status = cairn_state_new(&state, &error);
    if (status == CAIRN_OK) status = cairn_state_add(state, &shard, &error);
    struct pollfd input = {.events = POLLIN};
    for (uint64_t iteration = 1; status == CAIRN_OK && poll(&input, 1, 5) == 0; iteration++) {
        for (size_t i = 0; i < ELEMENTS; i++) weights[i] = (float)iteration;
        status = cairn_save(store, iteration, state, NULL, &error);
        if (status == CAIRN_OK && iteration == 1) puts("saved");
        fflush(stdout);
    }
    if (status != CAIRN_OK) fprintf(stderr, "%s\n", error.message);
    cairn_state_free(state);
    cairn_close(store, NULL);
    return status != CAIRN_OK;
}
