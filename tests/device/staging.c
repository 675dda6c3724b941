/* Where snapshots go, and when their memory is got. Only the simulated device can tell. */
#include "device/simulated.h"
#include "device/tensor.h"
#include "support/cluster.h"

#define MATRIX test_whole("w", CAIRN_F32, SHAPE(751, 701))
#define ON_DEVICE OPTIONS(cairn_options, .device_staging_bytes = 8 * MIB)

/* Take a snapshot of generation 1, and overwrite the tensor at once. */
static void begin_save(test_rank *me, const struct tensor *w) {
    tensor_fill_late(w, 1);
    CHECK_OK(me, cairn_save_async(me->store, 1, me->state.handle, NULL, &me->error));
    tensor_fill(w, TEST_BLANK);
}

static void load_and_finish(test_rank *me, struct tensor *w) {
    CHECK_OK(me, test_try_load(me, "1", NULL, NULL));
    CHECK(tensor_holds(w, 1));
    close_and_check_device(me);
    tensor_free(w);
    simulated_refuse(false, false);
}

static void a_snapshot_on_the_device_waits_for_no_copy_to_the_host(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, MATRIX, 1);
    test_open(me, ON_DEVICE);
    (void)simulated_take_counts();
    simulated_hold_copies_to_host();
    begin_save(me, &w);
    CHECK(simulated_release_copies_to_host());
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    struct simulated_counts counts = simulated_take_counts();
    CHECK_EQUAL(counts.bytes_copied[COPY_WITHIN_DEVICE], w.size);
    CHECK_EQUAL(counts.bytes_copied[COPY_TO_HOST], w.size);
    load_and_finish(me, &w);
}

static void no_device_memory_is_taken_unless_it_is_allowed(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, MATRIX, 0);
    test_open(me, NULL);
    (void)simulated_take_counts();
    begin_save(me, &w);
    load_and_finish(me, &w);
    CHECK_EQUAL(simulated_take_counts().allocations, 0);
}

static void a_prepared_save_pins_and_allocates_nothing(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, MATRIX, 0);
    test_open(me, OPTIONS(cairn_options, .device_staging_bytes = MIB));
    (void)simulated_take_counts();
    CHECK_OK(me, cairn_prepare_save(me->store, me->state.handle, &me->error));
    struct simulated_counts prepared = simulated_take_counts();
    CHECK(prepared.pins > 0 && prepared.allocations == 1);
    CHECK(!test_exists("node0"));
    begin_save(me, &w);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    struct simulated_counts saved = simulated_take_counts();
    CHECK(saved.pins == 0 && saved.allocations == 0);
    load_and_finish(me, &w);
}

static void preparing_refuses_what_saving_would(test_rank *me) {
    test_open(me, NULL);
    test_add(me, test_split(MATRIX, 0, me->rank, 3));
    CHECK_ALL_FAIL(me, cairn_prepare_save(me->store, me->state.handle, &me->error), CAIRN_INVALID,
                   "\"w\"");
    cairn_state *state = me->rank == 0 ? me->state.handle : NULL;
    CHECK_ALL_FAIL(me, cairn_prepare_save(me->store, state, &me->error), CAIRN_INVALID, "NULL");
}

static void a_full_device_or_a_refused_pin_is_only_a_warning(test_rank *me) {
    struct tensor w = tensor_new_in_state(me, MATRIX, 0);
    simulated_refuse(true, true);
    test_open(me, ON_DEVICE);
    begin_save(me, &w);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    CHECK_CONTAINS(expect_warning(me).text, "is full", "host memory instead", "cannot pin",
                   "slower");
    load_and_finish(me, &w);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, a_snapshot_on_the_device_waits_for_no_copy_to_the_host),
        TEST_ON(1, no_device_memory_is_taken_unless_it_is_allowed),
        TEST_ON(1, a_prepared_save_pins_and_allocates_nothing),
        TEST_ON(2, preparing_refuses_what_saving_would),
        TEST_ON(1, a_full_device_or_a_refused_pin_is_only_a_warning),
    };
    return TEST_MAIN(tests, argc, argv);
}
