/* sample_store STORE: saves, as iteration 7, the kinds of state that no safetensors file holds. */
#include <cairn.h>
#include <stdio.h>

/* A state remembers what it refuses, so only the save needs checking. */
static void add(cairn_state *state, const char *name, cairn_dtype dtype, cairn_sharing sharing,
                void *data) {
    static const uint64_t shape[] = {2};
    const cairn_shard shard = {.size = sizeof shard,
                               .name = name,
                               .dtype = dtype,
                               .ndim = 1,
                               .shape = shape,
                               .data = data,
                               .sharing = sharing};
    cairn_state_add(state, &shard, NULL);
}

static void describe(cairn_state *state) {
    static float numbers[][2] = {{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 10}, {11, 12}, {13, 14}};
    static double complex_numbers[] = {1, 2, 3, 4};
    add(state, "model.module.wte.weight", CAIRN_F32, CAIRN_REPLICATED, numbers[0]);
    add(state, "model.module.lm_head.weight", CAIRN_F32, CAIRN_REPLICATED, numbers[0]);
    add(state, "model.module.norm.running_mean", CAIRN_F32, CAIRN_LOWEST_RANK, numbers[1]);
    add(state, "module.module.wpe.weight", CAIRN_F32, CAIRN_REPLICATED, numbers[2]);
    add(state, "modelling.w", CAIRN_F32, CAIRN_REPLICATED, numbers[3]);
    add(state, "optim.noise", CAIRN_F32, CAIRN_PER_RANK, numbers[4]);
    add(state, "optim.spectrum", CAIRN_C128, CAIRN_REPLICATED, complex_numbers);
    add(state, "optim.moment", CAIRN_F32, CAIRN_REPLICATED, numbers[5]);
    add(state, "latin1.caf\xe9", CAIRN_F32, CAIRN_REPLICATED, numbers[6]);
    const cairn_value step = {.size = sizeof step, .name = "optim.step", .data = "7", .length = 1};
    cairn_state_set_value(state, &step, NULL);
}

int main(int argc, char **argv) {
    cairn_store *store = NULL;
    cairn_state *state = NULL;
    cairn_error error;
    cairn_status status = cairn_open(argv[argc - 1], NULL, &store, &error);
    if (status == CAIRN_OK) status = cairn_state_new(&state, &error);
    if (status == CAIRN_OK) {
        describe(state);
        status = cairn_save(store, 7, state, NULL, &error);
    }
    if (status != CAIRN_OK) fprintf(stderr, "%s\n", error.message);
    cairn_state_free(state);
    cairn_close(store, NULL);
    return status != CAIRN_OK;
}
