/* Saves with deltas: what they store, what they pin, and that every version comes back. */
#include <stdlib.h>
#include <string.h>

#include "support/files.h"
#include "support/support.h"

#define DELTAS(...) OPTIONS(cairn_options, .delta = true, __VA_ARGS__)
#define KEEP_LAST(count) .retention = OPTIONS(cairn_retention, .keep_last = (count))

/* Two chunks, of which the first ends in the middle of a row. */
#define WEIGHTS test_drifting(test_whole("weights", CAIRN_BF16, SHAPE(601, 1001)))
enum { WEIGHT_BYTES = 2 * 601 * 1001 };

static test_text number(uint64_t value) {
    return test_format("%d", (int)value);
}

/* Save, and return the bytes of the new segments. */
static uint64_t save(test_rank *me, uint64_t iteration) {
    test_save(me, iteration);
    return test_version(me, "latest").stored_bytes;
}

static uint64_t segment_bytes(const char *path) {
    test_files files = files_ending(path, ".chunks");
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.count; i++) bytes += files.items[i].bytes;
    free(files.items);
    return bytes;
}

static void every_dtype_shrinks_and_comes_back(test_rank *me) {
    for (cairn_dtype dtype = CAIRN_BOOL; dtype <= CAIRN_F4; dtype++) {
        test_context("%s", cairn_dtype_name(dtype));
        test_state_reset(&me->state);
        uint64_t rows = 512 / cairn_dtype_bits(dtype) * 8;
        test_add(me, test_drifting(test_whole("w", dtype, SHAPE(rows, 1024))));
        test_open_node(me, (int)dtype, DELTAS(.compress = dtype % 2 == 0));
        uint64_t whole = save(me, 1);
        CHECK(save(me, 2) < whole / 5 && save(me, 3) < whole / 5);
        for (uint64_t step = 1; step <= 3; step++) LOAD(me, number(step).text, step);
    }
}

static void chains_load_under_any_sharding(test_rank *me) {
    test_add_rows(me, WEIGHTS);
    test_add(me, test_renamed(WEIGHTS, "replicated"));
    test_open(me, DELTAS());
    uint64_t whole = save(me, 1);
    for (uint64_t step = 2; step <= 4; step++) {
        test_state_fill(&me->state, step);
        CHECK_OK(me, cairn_save_async(me->store, step, me->state.handle, NULL, &me->error));
        test_state_fill(&me->state, TEST_BLANK);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
        CHECK(test_version(me, "latest").stored_bytes < whole / 10);
    }
    if (!test_restart(me, 2)) return;
    test_add(me, test_split(WEIGHTS, 1, me->rank, me->ranks));
    test_add_rows(me, test_renamed(WEIGHTS, "replicated"));
    test_open(me, DELTAS());
    for (uint64_t step = 1; step <= 4; step++) LOAD(me, number(step).text, step);
    test_save(me, 5);
    CHECK(save(me, 6) < whole / 10);
    LOAD(me, "6", 6);
}

static void a_chain_starts_again_after_32_deltas(test_rank *me) {
    uint8_t *bytes = test_add(me, test_whole("w", CAIRN_U8, SHAPE(200 * KIB)))->data;
    memset(bytes, 0, 200 * KIB);
    test_open(me, DELTAS());
    for (uint64_t step = 1; step <= 68; step++) {
        test_context("step %d", (int)step);
        bytes[step * KIB] = (uint8_t)step;
        test_save_as_is(me, step);
        CHECK_EQUAL(test_version(me, "latest").stored_bytes > 200 * KIB, step % 33 == 1);
        memset(bytes, 0xff, 200 * KIB);
        CHECK_OK(me, cairn_load(me->store, "latest", me->state.handle, NULL, NULL, &me->error));
        for (size_t i = 0; i < 200 * KIB; i++)
            CHECK(bytes[i] == (i % KIB == 0 && i / KIB <= step ? i / KIB : 0));
    }
}

static void large_deltas_pin_a_bounded_number_of_bytes(test_rank *me) {
    enum { BYTES = 2 * MIB };
    uint32_t *numbers = test_add(me, test_whole("masters", CAIRN_U32, SHAPE(BYTES / 4)))->data;
    test_random random = {1};
    test_random_bytes(&random, numbers, BYTES);
    test_open(me, DELTAS(KEEP_LAST(1)));
    uint64_t written = 0;
    for (uint64_t step = 1; step <= 16; step++) {
        for (size_t i = 0; i < BYTES / 4; i++) numbers[i] += test_random_below(&random, 200) - 100;
        test_save_as_is(me, step);
        written += test_version(me, "latest").stored_bytes;
        CHECK_BETWEEN(segment_bytes("node0"), BYTES, 3 * BYTES);
    }
    CHECK_BETWEEN(written, 16 * BYTES / 4, 16 * BYTES / 2);
    uint64_t hash = test_hash(0, numbers, BYTES);
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    CHECK(test_hash(0, numbers, BYTES) == hash);
}

static void noise_is_soon_left_alone_and_is_not_pinned(test_rank *me) {
    test_add(me, WEIGHTS);
    test_add(me, test_whole("first_moment", CAIRN_BF16, SHAPE(MIB / 2)));
    test_add(me, test_whole("second_moment", CAIRN_F32, SHAPE(MIB / 4)));
    test_open(me, DELTAS(KEEP_LAST(1)));
    int trials = 0;
    for (uint64_t step = 1; step <= 20; step++) {
        uint64_t before = test_info(me).bytes_read;
        test_save(me, step);
        trials += step > 3 && test_info(me).bytes_read - before > 2 * MIB + WEIGHT_BYTES;
    }
    CHECK_EQUAL(trials, 3);
    CHECK_BETWEEN(segment_bytes("node0"), 2 * MIB + WEIGHT_BYTES, 2 * MIB + 2 * WEIGHT_BYTES);
    LOAD(me, "latest", 20);
}

static void data_that_settles_gets_deltas_again(test_rank *me) {
    test_shard *weights = test_add(me, WEIGHTS);
    test_open(me, DELTAS());
    weights->drifts = false;
    for (uint64_t step = 1; step <= 4; step++) CHECK(save(me, step) > WEIGHT_BYTES);
    weights->drifts = true;
    for (uint64_t step = 5; step <= 7; step++) test_save(me, step);
    CHECK(save(me, 8) < WEIGHT_BYTES / 10);
    /* One jump costs one whole save. */
    weights->seed++;
    CHECK(save(me, 9) > WEIGHT_BYTES && save(me, 10) < WEIGHT_BYTES / 10);
    LOAD(me, "10", 10);
}

static void an_unchanged_chunk_keeps_its_chain(test_rank *me) {
    test_add(me, WEIGHTS);
    test_open(me, DELTAS(KEEP_LAST(1)));
    test_save(me, 1);
    test_save(me, 2);
    test_save_as_is(me, 3);
    CHECK(test_version(me, "latest").stored_bytes < WEIGHT_BYTES / 50);
    LOAD(me, "3", 2);
    CHECK(save(me, 4) < WEIGHT_BYTES / 10);
    LOAD(me, "4", 4);

    /* Without the option, a save lets go of the chain. */
    test_open(me, NULL);
    test_save_as_is(me, 5);
    CHECK_EQUAL(count_files("node0", ".chunks"), 1);
    LOAD(me, "5", 4);
}

static void a_branch_takes_deltas_from_the_version_it_grew_from(test_rank *me) {
    test_add_rows(me, WEIGHTS);
    test_open(me, DELTAS());
    for (uint64_t step = 1; step <= 4; step++) test_save(me, step);
    CHECK_OK(me, cairn_rollback(me->store, "2", me->state.handle, NULL, NULL, &me->error));
    CHECK_HOLDS(me, 2);
    test_state_fill(&me->state, 30);
    test_save_as_is(me, 3);
    CHECK(test_version(me, "latest").stored_bytes < WEIGHT_BYTES / 10);
    LOAD(me, "@5", 30);
    LOAD(me, "@3", 3);
    LOAD(me, "@4", 4);
}

static void deltas_need_reuse(test_rank *me) {
    CHECK_ALL_FAIL(me, test_try_open(me, "node0", DELTAS(.reuse = CAIRN_REUSE_NEVER)),
                   CAIRN_INVALID, "`delta`", "`reuse`");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, every_dtype_shrinks_and_comes_back),
        TEST_ON(3, chains_load_under_any_sharding),
        TEST_ON(1, a_chain_starts_again_after_32_deltas),
        TEST_ON(1, large_deltas_pin_a_bounded_number_of_bytes),
        TEST_ON(1, noise_is_soon_left_alone_and_is_not_pinned),
        TEST_ON(1, data_that_settles_gets_deltas_again),
        TEST_ON(1, an_unchanged_chunk_keeps_its_chain),
        TEST_ON(2, a_branch_takes_deltas_from_the_version_it_grew_from),
        TEST_ON(1, deltas_need_reuse),
    };
    return TEST_MAIN(tests, argc, argv);
}
