/* The layout of a thousand ranks, merged in one process. */
#include "model/merge.h"
#include "model/description.h"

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
    CHECK_EQUAL(describe_state(description, &state, &error), CAIRN_OK);
    state_clear(&state);
}

/* Merge, then encode and decode, as other ranks receive it. Frees the descriptions. */
static cairn_status merge_all(struct buffer *descriptions, int ranks, struct layout *layout,
                              cairn_error *error) {
    struct reader readers[RANKS];
    struct layout merged = {0};
    struct buffer encoding = {0};
    for (int rank = 0; rank < ranks; rank++)
        readers[rank] = reader_of(descriptions[rank].data, descriptions[rank].size);
    cairn_status status = merge_layout(&merged, readers, (size_t)ranks, error);
    if (status == CAIRN_OK) {
        layout_encode(&encoding, &merged);
        status = layout_decode(layout, encoding.data, encoding.size, error);
    }
    layout_clear(&merged);
    buffer_free(&encoding);
    for (int rank = 0; rank < ranks; rank++) buffer_free(&descriptions[rank]);
    return status;
}

static cairn_status merge_job(int without_tile, struct layout *layout, cairn_error *error) {
    struct buffer descriptions[RANKS] = {0};
    for (int rank = 0; rank < RANKS; rank++)
        describe_rank(rank, rank != without_tile, &descriptions[rank]);
    return merge_all(descriptions, RANKS, layout, error);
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

/* Of a tensor of one axis. No rank need be truthful in it. */
static void claim(struct buffer *description, struct tensor_spec spec, uint64_t offset,
                  uint64_t extent, const char *original) {
    spec.ndim = 1;
    spec_encode(description, &spec);
    put_u64(description, offset);
    put_u64(description, extent);
    put_text(description, original);
}

static bool is_tied_to_halves(cairn_dtype dtype, uint64_t length, uint64_t slice) {
    cairn_error error;
    struct layout layout = {0};
    struct buffer descriptions[2] = {0};
    struct tensor_spec a = {.name = "a", .dtype = CAIRN_F32, .shape = (uint64_t[]){8}};
    struct tensor_spec b = {.name = "b", .dtype = dtype, .shape = &length};
    claim(&descriptions[0], a, 0, 4, NULL);
    claim(&descriptions[1], a, 4, 4, NULL);
    claim(&descriptions[0], b, 0, slice, "a");
    claim(&descriptions[1], b, slice, length - slice, "a");
    CHECK_EQUAL(merge_all(descriptions, 2, &layout, &error), CAIRN_OK);
    bool tied = layout_find(&layout, "b")->source == 0;
    layout_clear(&layout);
    return tied;
}

static void a_tie_is_believed_only_of_tensors_that_are_held_alike(void **unused) {
    (void)unused;
    CHECK(is_tied_to_halves(CAIRN_F32, 8, 4));
    CHECK(!is_tied_to_halves(CAIRN_I32, 8, 4));
    CHECK(!is_tied_to_halves(CAIRN_F32, 9, 4));
    CHECK(!is_tied_to_halves(CAIRN_F32, 8, 3));
}

static void a_value_that_is_described_with_a_length_is_malformed(void **unused) {
    (void)unused;
    cairn_error error;
    struct layout layout = {0};
    struct buffer descriptions[2] = {0};
    struct tensor_spec value = {
        .name = "v", .dtype = CAIRN_U8, .shape = (uint64_t[]){0}, .is_value = true};
    claim(&descriptions[0], value, 0, 0, NULL);
    claim(&descriptions[1], value, 0, 5, NULL);
    CHECK_EQUAL(merge_all(descriptions, 2, &layout, &error), CAIRN_DISCONNECTED);
    CHECK_CONTAINS(error.message, "rank 1 sent a malformed state");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_keep_their_writers_and_a_replica_is_shared_out),
        cmocka_unit_test(one_missing_tile_is_found),
        cmocka_unit_test(a_tie_is_believed_only_of_tensors_that_are_held_alike),
        cmocka_unit_test(a_value_that_is_described_with_a_length_is_malformed),
    };
    return TEST_MAIN(tests, argc, argv);
}
