/* Saving from and loading to device memory. What is saved from a device is checked on the host,
 * and the other way round, so that two faults cannot cancel. */
#include <math.h>
#include <stdlib.h>

#include "device/tensor.h"

/* Several chunks, which end in the middle of rows. */
static test_shard matrix(const char *name) {
    return test_whole(name, CAIRN_F32, SHAPE(751, 701));
}

/* Load that iteration of the tensor into host memory, and check it. */
static void check_saved(test_rank *me, test_shard shard, uint64_t iteration) {
    test_state state = {0};
    test_state_reset(&state);
    test_state_add(&state, shard);
    CHECK_OK(me, cairn_load(me->store, test_format("%d", (int)iteration).text, state.handle,
                            OPTIONS(cairn_load_options, .peek = true), NULL, &me->error));
    CHECK(test_state_differs(&state, iteration) == NULL);
    test_state_free(&state);
}

static void finish(test_rank *me, struct tensor *tensors, size_t count) {
    close_and_check_device(me);
    for (size_t i = 0; i < count; i++) tensor_free(&tensors[i]);
}

/* ---- Saving ---------------------------------------------------------------------------------- */

/* The first save makes streams and pins memory, which on a real device may wait for everything.
 * So these tests all save more than once. */
static void a_save_waits_for_each_tensors_stream(test_rank *me) {
    struct tensor tensors[] = {tensor_new(matrix("a"), 0), tensor_new(matrix("b"), 1),
                               tensor_new(test_whole("step", CAIRN_I64, SCALAR), 0)};
    accelerator_stream_free(tensors[2].stream);
    tensors[2].stream = NULL;
    for (size_t i = 0; i < COUNT(tensors); i++) tensor_add(me, &tensors[i]);
    test_shard on_host = *test_add(me, test_whole("on_host", CAIRN_BF16, SHAPE(100)));
    test_open(me, NULL);
    for (uint64_t iteration = 1; iteration <= 2; iteration++) {
        for (size_t i = 0; i < COUNT(tensors); i++) tensor_fill_late(&tensors[i], iteration);
        test_save(me, iteration);
        for (size_t i = 0; i < COUNT(tensors); i++) check_saved(me, tensors[i].shard, iteration);
        check_saved(me, on_host, iteration);
    }
    finish(me, tensors, COUNT(tensors));
}

static void check_snapshots(test_rank *me, uint64_t staging_bytes, uint64_t device_staging_bytes,
                            bool lazy) {
    test_shard rows = test_split(matrix("w"), 0, me->rank, me->ranks);
    struct tensor tensors[] = {tensor_new_in_state(me, rows, me->rank),
                               tensor_new_in_state(me, matrix("replica"), me->rank)};
    test_open(me, OPTIONS(cairn_options, .staging_bytes = staging_bytes,
                          .device_staging_bytes = device_staging_bytes));
    for (uint64_t iteration = 1; iteration <= 2; iteration++) {
        for (size_t i = 0; i < COUNT(tensors); i++) tensor_fill_late(&tensors[i], iteration);
        CHECK_OK(me, cairn_save_async(me->store, iteration, me->state.handle,
                                      OPTIONS(cairn_save_options, .lazy = lazy), &me->error));
        if (lazy) cairn_fence(me->store);
        for (size_t i = 0; i < COUNT(tensors); i++) tensor_fill(&tensors[i], TEST_BLANK);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
        check_saved(me, matrix("w"), iteration);
        check_saved(me, matrix("replica"), iteration);
    }
    finish(me, tensors, COUNT(tensors));
}

static void an_asynchronous_save_is_a_snapshot(test_rank *me) {
    check_snapshots(me, 0, 0, false);
}

static void a_lazy_save_is_a_snapshot_at_the_fence(test_rank *me) {
    check_snapshots(me, 0, 0, true);
}

static void a_snapshot_may_exceed_its_budget(test_rank *me) {
    check_snapshots(me, 2 << 20, 0, false);
}

static void a_lazy_snapshot_may_exceed_its_budget(test_rank *me) {
    check_snapshots(me, 2 << 20, 0, true);
}

static void a_snapshot_may_stay_on_the_device(test_rank *me) {
    check_snapshots(me, 0, 64 << 20, true);
}

static void a_snapshot_may_exceed_both_budgets(test_rank *me) {
    check_snapshots(me, 1 << 20, 1 << 20, false);
}

static void a_lazy_save_needs_no_group_in_the_background(test_rank *me) {
    me->one_thread = true;
    check_snapshots(me, 0, 0, true);
}

static void a_lazy_save_returns_while_the_stream_is_busy(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, matrix("w"), 0);
    test_open(me, NULL);
    for (uint64_t iteration = 1; iteration <= 2; iteration++) {
        accelerator_hold(w.stream);
        tensor_fill_late(&w, iteration);
        CHECK_OK(me, cairn_save_async(me->store, iteration, me->state.handle,
                                      OPTIONS(cairn_save_options, .lazy = true), &me->error));
        CHECK(accelerator_release(w.stream));
        check_saved(me, w.shard, iteration);
    }
    finish(me, &w, 1);
}

static void replicas_are_compared(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, matrix("w"), me->rank);
    test_open(me, NULL);
    tensor_fill(&w, 1);
    test_save(me, 1);
    if (me->rank == 1) tensor_fill_late(&w, 2);
    CHECK_ALL_FAIL(me, test_try_save(me, 2, NULL), CAIRN_MISMATCH, "\"w\"");
    finish(me, &w, 1);
}

static void statistics_and_references_cover_device_memory(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, matrix("w"), 0);
    test_open(me, OPTIONS(cairn_options, .compress = true));
    tensor_fill(&w, 1);
    test_save(me, 1);
    accelerator_write((float *)w.memory + 751 * 701 - 1, &(float){NAN}, sizeof(float));
    test_save(me, 2);

    cairn_listing *listing;
    CHECK_OK(me, cairn_inspect(me->store, "2", &listing, &me->error));
    CHECK_EQUAL(listing->items[0]->statistics->nans, 1);
    CHECK_BETWEEN(listing->version->stored_bytes, 1, w.size / 2);
    cairn_free(listing);
    CHECK_OK(me, cairn_rollback(me->store, "clean", me->state.handle, NULL, NULL, &me->error));
    CHECK(tensor_holds(&w, 1));
    finish(me, &w, 1);
}

/* ---- Loading --------------------------------------------------------------------------------- */

/* Work that was queued before a load must read the old bytes, and must not overwrite the new. */
static void a_load_waits_for_the_stream(test_rank *me) {
    test_open(me, NULL);
    test_add(me, matrix("w"));
    test_save(me, 1);
    test_state_reset(&me->state);
    struct tensor w = tensor_new_in_state(me, matrix("w"), 1);

    for (int round = 0; round < 2; round++) {
        tensor_fill_late(&w, 7);
        CHECK_OK(me, test_try_load(me, "1", NULL, NULL));
        CHECK(tensor_holds(&w, 1));
        accelerator_finish(w.stream);
        CHECK(tensor_holds(&w, 1));
    }
    tensor_fill(&w, 8);
    accelerator_copy_late(w.stream, w.spare, w.memory, w.size);
    CHECK_OK(me, test_try_load(me, "1", NULL, NULL));
    accelerator_finish(w.stream);
    CHECK(tensor_spare_holds(&w, 8));
    finish(me, &w, 1);
}

/* With one copy of each segment, most of what a rank wants lies with its peers. */
static void other_boxes_load_from_peers(test_rank *me) {
    const cairn_options *one_copy = OPTIONS(cairn_options, .copies = 1);
    test_shard cube = test_whole("cube", CAIRN_F16, SHAPE(31, 67, 301));
    test_open(me, one_copy);
    test_add_rows(me, matrix("w"));
    test_add(me, test_split(cube, 2, me->rank, me->ranks));
    test_save(me, 1);

    test_restart(me, me->ranks);
    test_open_node(me, (me->rank + 1) % me->ranks, one_copy);
    test_shard columns = test_split(matrix("w"), 1, me->rank, me->ranks);
    test_shard inner = test_slice(test_split(cube, 1, me->rank, me->ranks), 2, 7, 290);
    struct tensor tensors[] = {tensor_new_in_state(me, columns, me->rank),
                               tensor_new_in_state(me, inner, me->rank + 1)};
    for (size_t i = 0; i < COUNT(tensors); i++) tensor_fill_late(&tensors[i], 7);
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    for (size_t i = 0; i < COUNT(tensors); i++) CHECK(tensor_holds(&tensors[i], 1));
    finish(me, tensors, COUNT(tensors));
}

/* Widening is exact, so C's own conversion is the reference. */
static void a_load_casts(test_rank *me) {
    test_open(me, NULL);
    test_add_rows(me, matrix("w"));
    test_save(me, 1);
    test_state_reset(&me->state);

    test_shard narrow = test_split(matrix("w"), 1, me->rank, me->ranks);
    test_shard wide = narrow;
    wide.dtype = CAIRN_F64;
    struct tensor w = tensor_new_in_state(me, wide, me->rank);
    CHECK_OK(me, test_try_load(me, "1", OPTIONS(cairn_load_options, .cast = true), NULL));

    float *expected = narrow.data = test_alloc(w.size / 2);
    double *actual = w.shard.data;
    test_shard_fill(&narrow, 1);
    accelerator_read(actual, w.memory, w.size);
    for (size_t i = 0; i < w.size / sizeof *actual; i++) CHECK(actual[i] == expected[i]);
    free(expected);
    finish(me, &w, 1);
}

/* Enough for large batches and for the workers that wait, with both ends on the device. */
static void a_large_tensor_goes_there_and_back(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, test_whole("w", CAIRN_U64, SHAPE(9 << 20)), 0);
    test_open(me, NULL);
    tensor_fill_late(&w, 1);
    test_save(me, 1);
    tensor_fill_late(&w, 2);
    CHECK_OK(me, test_try_load(me, "1", NULL, NULL));
    CHECK(tensor_holds(&w, 1));
    finish(me, &w, 1);
}

static void a_follower_of_columns_reads_only_deltas(test_rank *me) {
    test_shard whole = test_drifting(matrix("w"));
    struct tensor w = tensor_new_in_state(me, test_split(whole, 1, me->rank, me->ranks), me->rank);
    test_state saved = {0};
    test_state_reset(&saved);
    test_state_add(&saved, test_split(whole, 0, me->rank, me->ranks));
    test_open_at(me, "run", OPTIONS(cairn_options, .delta = true));
    for (uint64_t iteration = 1; iteration <= 4; iteration++) {
        test_state_fill(&saved, iteration);
        CHECK_OK(me, cairn_save(me->store, iteration, saved.handle, NULL, &me->error));
        bool is_overwritten = iteration == 3;
        if (is_overwritten) tensor_fill_late(&w, TEST_BLANK);
        uint64_t before = test_info(me).bytes_read;
        cairn_report *report = NULL;
        CHECK_OK(me, cairn_follow(me->store, NULL, 0, me->state.handle, NULL, &report, &me->error));
        CHECK(tensor_holds(&w, iteration) && report->changed.count == 1);
        CHECK_EQUAL(test_info(me).bytes_read - before > w.size / 4,
                    iteration == 1 || is_overwritten);
        cairn_free(report);
    }
    test_state_free(&saved);
    finish(me, &w, 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, a_save_waits_for_each_tensors_stream),
        TEST_ON(2, an_asynchronous_save_is_a_snapshot),
        TEST_ON(2, a_lazy_save_is_a_snapshot_at_the_fence),
        TEST_ON(2, a_snapshot_may_exceed_its_budget),
        TEST_ON(2, a_lazy_snapshot_may_exceed_its_budget),
        TEST_ON(2, a_snapshot_may_stay_on_the_device),
        TEST_ON(2, a_snapshot_may_exceed_both_budgets),
        TEST_ON(2, a_lazy_save_needs_no_group_in_the_background),
        TEST_ON(1, a_lazy_save_returns_while_the_stream_is_busy),
        TEST_ON(2, replicas_are_compared),
        TEST_ON(1, statistics_and_references_cover_device_memory),
        TEST_ON(1, a_load_waits_for_the_stream),
        TEST_ON(3, other_boxes_load_from_peers),
        TEST_ON(2, a_load_casts),
        TEST_ON(2, a_follower_of_columns_reads_only_deltas),
        TEST_ON(1, a_large_tensor_goes_there_and_back),
    };
    return accelerator_count() == 0 ? 77 : TEST_MAIN(tests, argc, argv);
}
