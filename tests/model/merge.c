/* The layout of a thousand ranks, merged in one process. */
#include "model/merge.h"

#include "support/support.h"

#define SIDE 32
#define RANKS (SIDE * SIDE)

/* Each rank holds a tile of a grid, out of rank order, and a whole replica. */
static void describe_rank(int rank, bool has_tile, struct buffer *description) {
    cairn_error error;
    cairn_state state = {0};
    test_shard grid = test_whole("grid", CAIRN_F32, SHAPE(4096, 4096));
    const test_shard shards[] = {
        test_whole("replica", CAIRN_U8, SHAPE(2 * RANKS, CHUNK_SIZE)),
        test_split(test_split(grid, 0, rank % SIDE, SIDE), 1, rank / SIDE, SIDE)};
    for (int i = 0; i < 1 + has_tile; i++) {
        /* A range of a file needs no memory, and a merge never reads it. */
        cairn_shard shard = test_describe(&shards[i]);
        shard.memory = CAIRN_FILE;
        CHECK_EQUAL(state_add(&state, &shard, &error), CAIRN_OK);
    }
    CHECK_EQUAL(merge_describe(description, &state, &error), CAIRN_OK);
    state_clear(&state);
}

/* Merge, then encode and decode, as other ranks receive it. */
static cairn_status merge_job(int without_tile, struct layout *layout, cairn_error *error) {
    struct buffer descriptions[RANKS] = {0};
    struct reader readers[RANKS];
    struct layout merged = {0};
    struct buffer encoding = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        describe_rank(rank, rank != without_tile, &descriptions[rank]);
        readers[rank] = reader_of(descriptions[rank].data, descriptions[rank].size);
    }
    cairn_status status = merge_layout(&merged, readers, RANKS, error);
    if (status == CAIRN_OK) {
        layout_encode(&encoding, &merged);
        status = layout_decode(layout, encoding.data, encoding.size, error);
    }
    layout_clear(&merged);
    buffer_free(&encoding);
    for (int rank = 0; rank < RANKS; rank++) buffer_free(&descriptions[rank]);
    return status;
}

static void tiles_keep_their_writers_and_a_replica_is_shared_out(void **unused) {
    (void)unused;
    cairn_error error;
    struct layout layout = {0};
    int written[RANKS] = {0};
    CHECK_EQUAL(merge_job(-1, &layout, &error), CAIRN_OK);

    const struct tensor *grid = layout_find(&layout, "grid");
    for (uint64_t rank = 0; rank < RANKS; rank++) {
        const uint64_t offset[] = {rank % SIDE * 128, rank / SIDE * 128};
        CHECK_EQUAL(shard_writer(&layout, grid, tensor_find_shard(grid, offset, 0), 0), rank);
    }

    const struct tensor *replica = layout_find(&layout, "replica");
    CHECK(replica->shard_count == 1 && replica->shards->holders == RANKS);
    for (uint64_t chunk = 0; chunk < shard_chunks(&layout, replica, replica->shards); chunk++)
        written[shard_writer(&layout, replica, replica->shards, chunk)]++;
    for (int rank = 0; rank < RANKS; rank++) CHECK_EQUAL(written[rank], 2);
    layout_clear(&layout);
}

static void one_missing_tile_is_found(void **unused) {
    (void)unused;
    cairn_error error;
    struct layout layout = {0};
    CHECK_EQUAL(merge_job(3 * SIDE + 1, &layout, &error), CAIRN_INVALID);
    CHECK_CONTAINS(error.message, "\"grid\"", "[128:256, 384:512]");
    layout_clear(&layout);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_keep_their_writers_and_a_replica_is_shared_out),
        cmocka_unit_test(one_missing_tile_is_found),
    };
    return TEST_MAIN(tests, argc, argv);
}
