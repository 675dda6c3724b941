/* Fail the first call to the device, then the second, until none is left. */
#include "device/simulated.h"
#include "device/tensor.h"

enum operation { SAVE, SAVE_ASYNC, SAVE_LAZILY, SAVE_ON_DEVICE, LOAD_LATEST };

static cairn_status attempt(test_rank *me, enum operation operation, uint64_t iteration) {
    if (operation == LOAD_LATEST) return test_try_load(me, "latest", NULL, NULL);
    if (operation == SAVE) return test_try_save(me, iteration, NULL);
    const cairn_save_options *options =
        OPTIONS(cairn_save_options, .lazy = operation == SAVE_LAZILY);
    cairn_status status =
        cairn_save_async(me->store, iteration, me->state.handle, options, &me->error);
    return status == CAIRN_OK ? cairn_wait(me->store, &me->error) : status;
}

/* Returns whether there was such a call. `saved` is the iteration at the head. */
static bool fail_call(test_rank *me, enum operation operation, const struct tensor *w, int call,
                      uint64_t *saved) {
    test_context("call %d", call);
    test_open(me, OPTIONS(cairn_options, .copies = 1,
                          .device_staging_bytes = operation == SAVE_ON_DEVICE ? 2 * MIB : 0));
    tensor_fill_late(w, *saved + 1);
    if (me->rank == 0) simulated_fail_call(call);
    test_barrier(me);
    cairn_status status = attempt(me, operation, *saved + 1);
    test_barrier(me);
    bool failed = test_broadcast(me, me->rank == 0 && simulated_has_failed());

    /* Some failures can be done without, such as that of a pin. */
    if (status != CAIRN_OK) {
        CHECK(failed);
        CHECK_ALL_FAIL(me, status, CAIRN_DEVICE, "the simulated device failed");
    } else if (operation == LOAD_LATEST) {
        CHECK(tensor_holds(w, *saved));
    } else {
        ++*saved;
    }
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    CHECK(tensor_holds(w, *saved));
    close_and_check_device(me);
    return failed;
}

static void fail_every_call(test_rank *me, enum operation operation) {
    /* Two chunks on rank 0, and a few elements on rank 1. */
    test_shard whole = test_whole("w", CAIRN_F32, SHAPE(263010));
    test_shard part =
        me->rank == 0 ? test_slice(whole, 0, 0, 263000) : test_slice(whole, 0, 263000, 10);
    struct tensor w = tensor_new_in_state(me, part, me->rank);
    uint64_t saved = 1;
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    tensor_fill(&w, saved);
    test_save(me, saved);
    int call = 1;
    while (fail_call(me, operation, &w, call, &saved)) call++;
    CHECK(call > 4);
    tensor_free(&w);
}

static void a_failed_save_leaves_the_last_version(test_rank *me) {
    fail_every_call(me, SAVE);
}

static void a_failed_snapshot_leaves_the_last_version(test_rank *me) {
    fail_every_call(me, SAVE_ASYNC);
}

static void a_failed_lazy_snapshot_leaves_the_last_version(test_rank *me) {
    fail_every_call(me, SAVE_LAZILY);
}

static void a_failed_snapshot_on_the_device_leaves_the_last_version(test_rank *me) {
    fail_every_call(me, SAVE_ON_DEVICE);
}

static void a_failed_load_is_not_taken_for_damage(test_rank *me) {
    fail_every_call(me, LOAD_LATEST);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_failed_save_leaves_the_last_version),
        TEST_ON(2, a_failed_snapshot_leaves_the_last_version),
        TEST_ON(2, a_failed_lazy_snapshot_leaves_the_last_version),
        TEST_ON(2, a_failed_snapshot_on_the_device_leaves_the_last_version),
        TEST_ON(2, a_failed_load_is_not_taken_for_damage),
    };
    return TEST_MAIN(tests, argc, argv);
}
