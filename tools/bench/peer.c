/* On two ranks: rank 1 loads a tensor that only rank 0's directory holds and, in turn, receives
 * the same bytes through MPI alone. Prints the seconds of each round. */
#include <ftw.h>
#include <limits.h>
#include <string.h>

#include "cairn_mpi.h"
#include "common.h"

#define MIB ((size_t)1 << 20)
#define MESSAGE (64 * MIB)

struct side {
    int rank;
    size_t bytes;
    uint32_t *words;
    cairn_store *store;
    cairn_state *state; /* Holds the tensor. */
    cairn_state *empty;
};

/* Scattered, and finite as a float. */
static uint32_t word_at(size_t index) {
    return (uint32_t)index * 2654435761U & 0xbfffffffU;
}

static void load(const struct side *side) {
    cairn_error error;
    cairn_state *wanted = side->rank == 1 ? side->state : side->empty;
    require_ok(cairn_load(side->store, NULL, wanted, NULL, NULL, &error), &error);
}

static void transfer(const struct side *side) {
    for (size_t done = 0; done < side->bytes; done += MESSAGE) {
        char *data = (char *)side->words + done;
        int length = (int)(side->bytes - done < MESSAGE ? side->bytes - done : MESSAGE);
        if (side->rank == 0)
            MPI_Send(data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* A save leaves nothing in the page cache, and a load puts nothing there. */
static int fill_cache(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    static char block[MIB];
    FILE *file = kind == FTW_F ? fopen(path, "rb") : NULL;
    while (file != NULL && fread(block, 1, sizeof block, file) > 0) continue;
    (void)status;
    (void)walk;
    return file != NULL ? fclose(file) : 0;
}

static double time_and_check(const struct side *side, void (*move)(const struct side *)) {
    if (side->rank == 1) memset(side->words, 0, side->bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = seconds_now();
    move(side);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = seconds_now() - start;
    for (size_t i = 0; side->rank == 1 && i < side->bytes / sizeof *side->words; i++)
        require(side->words[i] == word_at(i), "the bytes arrived wrong");
    return seconds;
}

static void save_on_rank_0(struct side *side, const char *folder) {
    cairn_error error;
    char path[PATH_MAX];
    uint64_t count = side->bytes / sizeof *side->words;
    for (size_t i = 0; i < count; i++) side->words[i] = word_at(i);
    snprintf(path, sizeof path, "%s/node%d", folder, side->rank);

    cairn_options options = {.size = sizeof options, .copies = 1};
    require_ok(cairn_open_mpi(MPI_COMM_WORLD, path, &options, &side->store, &error), &error);
    require_ok(cairn_state_new(&side->state, &error), &error);
    require_ok(cairn_state_new(&side->empty, &error), &error);
    add_vector(side->state, side->words, count, 0, 1);
    require_ok(
        cairn_save(side->store, 1, side->rank == 0 ? side->state : side->empty, NULL, &error),
        &error);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    require(argc == 4, "usage: mpiexec -n 2 bench_peer FOLDER MEBIBYTES ROUNDS");
    struct side side = {.bytes = parse_count(argv[2]) * MIB};
    side.words = malloc(side.bytes);
    require(side.words != NULL, "out of memory");
    MPI_Comm_rank(MPI_COMM_WORLD, &side.rank);
    save_on_rank_0(&side, argv[1]);
    if (side.rank == 0) require(nftw(argv[1], fill_cache, 4, 0) == 0, "cannot read the store");

    /* Round 0 warms up. */
    for (uint64_t round = 0; round <= parse_count(argv[3]); round++) {
        double loading = time_and_check(&side, load);
        double sending = time_and_check(&side, transfer);
        if (side.rank == 0 && round > 0) printf("Cairn %f\nMPI %f\n", loading, sending);
    }

    cairn_close(side.store, NULL);
    cairn_state_free(side.state);
    cairn_state_free(side.empty);
    free(side.words);
    return MPI_Finalize();
}
