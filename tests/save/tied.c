/* Tensors that share memory, when saved and when loaded. */
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

static void tie(test_rank *me, const test_shard *shard, const char *name) {
    test_shard alias = test_renamed(*shard, name);
    cairn_shard described = test_describe(&alias);
    CHECK_OK(me, cairn_state_add(me->state.handle, &described, &me->error));
}

static void tied_weights_are_stored_once_and_load_under_either_name(test_rank *me) {
    test_shard embedding = test_whole("wte.weight", CAIRN_F32, SHAPE(1024, 1024));
    cairn_listing *listing = NULL;
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    tie(me, test_add_rows(me, embedding), "lm_head.weight");
    test_save(me, 1);
    CHECK_BETWEEN(test_files_bytes(me), 4 * MIB, 5 * MIB);
    LOAD(me, "latest", 1);

    CHECK_OK(me, cairn_inspect(me->store, NULL, &listing, &me->error));
    const cairn_tensor_info *const *items = listing->items;
    CHECK(!items[0]->tied_to != !items[1]->tied_to);
    CHECK(items[0]->statistics->norm == items[1]->statistics->norm);
    cairn_free(listing);

    for (int names = 1; names <= 3; names++) {
        test_state_reset(&me->state);
        if (names & 1) test_add(me, test_split(embedding, 1, me->rank, me->ranks));
        if (names & 2) test_add(me, test_renamed(embedding, "lm_head.weight"));
        LOAD(me, "latest", 1);
    }
}

static void weights_tied_on_only_some_ranks_are_kept_apart(test_rank *me) {
    test_shard a = test_whole("a", CAIRN_F32, SHAPE(4, 4));
    test_shard b = me->rank == 0 ? test_renamed(a, "b") : test_whole("b", CAIRN_F32, SHAPE(4, 4));
    test_open(me, NULL);
    const test_shard *held = test_add_rows(me, a);
    if (me->rank == 0)
        tie(me, held, "b");
    else
        test_add_rows(me, b);
    test_save(me, 1);

    test_state_reset(&me->state);
    test_add_rows(me, a);
    test_add_rows(me, b);
    LOAD(me, "latest", 1);
}

static void views_that_begin_at_one_address_are_not_tied(test_rank *me) {
    test_shard base = test_whole("base", CAIRN_U32, SHAPE(4, 6));
    test_shard views[] = {test_whole("front", CAIRN_U32, SHAPE(2, 6)),
                          test_whole("flat", CAIRN_U32, SHAPE(24)),
                          test_whole("signed", CAIRN_I32, SHAPE(4, 6))};
    test_open(me, NULL);
    void *data = test_add(me, base)->data;
    for (size_t i = 0; i < COUNT(views); i++) {
        views[i].seed = base.seed;
        views[i].data = data;
        tie(me, &views[i], views[i].name);
    }
    test_save(me, 1);

    test_state_reset(&me->state);
    for (size_t i = 0; i < COUNT(views); i++) test_add(me, views[i]);
    LOAD(me, "latest", 1);
}

static void weights_saved_and_loaded_tied_are_read_once(test_rank *me) {
    test_open(me, NULL);
    tie(me, test_add(me, test_whole("wte", CAIRN_U8, SHAPE(3 * MIB))), "lm_head");
    test_save(me, 1);
    test_open(me, NULL);
    LOAD(me, "latest", 1);
    CHECK_EQUAL(test_info(me).bytes_read, 3 * MIB);
}

#define ELEMENTS UINT64_C(800000)

/* Where, in one run of elements, "a" is the first ELEMENTS and "b" is `count` from `first`. */
typedef struct overlay {
    uint64_t first;
    uint64_t count;
} overlay;

/* Save the two untied, by rows. In iteration 2 they disagree on one element that they share. */
static void save_apart(test_rank *me, overlay b, const float *run) {
    for (uint64_t iteration = 1; iteration <= 2; iteration++) {
        test_state_reset(&me->state);
        const test_shard *shards[] = {
            test_add_rows(me, test_whole("a", CAIRN_F32, SHAPE(ELEMENTS))),
            test_add_rows(me, test_whole("b", CAIRN_F32, SHAPE(b.count)))};
        for (int i = 0; i < 2; i++) {
            memcpy(shards[i]->data, run + (i ? b.first : 0) + shards[i]->offset[0],
                   test_shard_bytes(shards[i]));
        }
        if (iteration == 2 && me->rank == 0) ((float *)shards[1]->data)[1] = -1;
        test_save_as_is(me, iteration);
    }
}

static void load_together(test_rank *me, overlay b, const float *run, cairn_dtype dtype) {
    const cairn_load_options *options =
        OPTIONS(cairn_load_options, .cast = dtype != CAIRN_F32, .peek = true);
    size_t width = cairn_dtype_bits(dtype) / 8;
    char *memory = test_alloc(2 * ELEMENTS * width);
    test_shard views[] = {test_whole("a", dtype, SHAPE(ELEMENTS)),
                          test_whole("b", dtype, SHAPE(b.count))};
    views[0].data = memory;
    views[1].data = memory + b.first * width;
    test_state_reset(&me->state);
    for (int i = 0; i < 2; i++) tie(me, &views[i], views[i].name);

    CHECK_OK(me, test_try_load(me, "1", options, NULL));
    for (uint64_t i = 0; i < ELEMENTS || i < b.first + b.count; i++)
        CHECK(run[i] == (dtype == CAIRN_F32 ? ((float *)memory)[i] : ((double *)memory)[i]));

    /* It is no damage, so "latest" must not fall back to the version that would load. */
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", options, NULL), CAIRN_MISMATCH,
                   "shares its memory");
    CHECK(cairn_next_warning(me->store) == NULL);
    free(memory);
}

static void tensors_saved_apart_load_into_shared_memory_only_if_they_agree(test_rank *me) {
    const overlay overlays[] = {{0, ELEMENTS}, {300001, 400000}, {500003, ELEMENTS}};
    float *run = test_alloc(2 * ELEMENTS * sizeof *run);
    for (uint64_t i = 0; i < 2 * ELEMENTS; i++) run[i] = (float)i;
    for (size_t i = 0; i < COUNT(overlays); i++) {
        test_context("overlay %zu", i);
        test_open_at(me, test_format("%zu/node%d", i, me->rank).text,
                     OPTIONS(cairn_options, .copies = 1, .threads = 3));
        save_apart(me, overlays[i], run);
        load_together(me, overlays[i], run, CAIRN_F32);
        load_together(me, overlays[i], run, CAIRN_F64);
    }
    free(run);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, tied_weights_are_stored_once_and_load_under_either_name),
        TEST_ON(2, weights_tied_on_only_some_ranks_are_kept_apart),
        TEST_ON(2, views_that_begin_at_one_address_are_not_tied),
        TEST_ON(1, weights_saved_and_loaded_tied_are_read_once),
        TEST_ON(1, tensors_saved_apart_load_into_shared_memory_only_if_they_agree),
        TEST_ENTRY("so_do_tensors_that_come_from_a_peer",
                   tensors_saved_apart_load_into_shared_memory_only_if_they_agree, 2, false),
    };
    return TEST_MAIN(tests, argc, argv);
}
