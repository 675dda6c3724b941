/* The library's own CUDA code, against a mock of a driver that is older than the toolkit. */
#include <stdlib.h>

#include "device/mock_driver.h"
#include "support/cluster.h"

#define MATRIX test_whole("w", CAIRN_F32, SHAPE(751, 701))

/* The state's shards, described as lying on the device. */
static cairn_state *on_device(test_rank *me, int device) {
    cairn_state *state = NULL;
    CHECK_OK(me, cairn_state_new(&state, &me->error));
    for (size_t i = 0; i < me->state.count; i++) {
        cairn_shard shard = test_describe(me->state.shards[i]);
        shard.memory = CAIRN_CUDA;
        shard.device = device;
        CHECK_OK(me, cairn_state_add(state, &shard, &me->error));
    }
    return state;
}

static void close_and_check_driver(test_rank *me) {
    test_close(me);
    CHECK_EQUAL(mock_driver.objects, 0);
    CHECK(!mock_driver.lacked_context);
    CHECK(mock_thread_is_untouched());
}

static void save_in_the_background(test_rank *me) {
    test_add(me, MATRIX);
    test_state_fill(&me->state, 1);
    cairn_state *state = on_device(me, 0);
    const cairn_save_options *lazy = OPTIONS(cairn_save_options, .lazy = true);
    CHECK_OK(me, cairn_save_async(me->store, 1, state, lazy, &me->error));
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    cairn_state_free(state);
    LOAD(me, "latest", 1);
}

static void load_columns(test_rank *me) {
    test_state_reset(&me->state);
    test_add(me, test_slice(MATRIX, 1, 100, 300));
    cairn_state *state = on_device(me, 0);
    CHECK_OK(me, cairn_load(me->store, NULL, state, NULL, NULL, &me->error));
    CHECK_HOLDS(me, 1);
    cairn_state_free(state);
}

static void tensors_save_and_load_with_a_warning(test_rank *me) {
    test_open(me, NULL);
    save_in_the_background(me);
    CHECK_CONTAINS(expect_warning(me).text, "the driver supports CUDA", "update the driver");
    load_columns(me);
    close_and_check_driver(me);
}

static void tensors_save_and_load_where_pinning_is_refused(test_rank *me) {
    mock_driver.refuses_pins = true;
    test_open(me, NULL);
    save_in_the_background(me);
    CHECK_CONTAINS(expect_warning(me).text, "cannot pin", "not supported", "slower");
    load_columns(me);
    close_and_check_driver(me);
    mock_driver.refuses_pins = false;
}

static void an_absent_device_is_named(test_rank *me) {
    test_open(me, NULL);
    test_add(me, MATRIX);
    cairn_state *state = on_device(me, 3);
    CHECK_REFUSED(me, cairn_save(me->store, 1, state, NULL, &me->error), CAIRN_DEVICE, "device 3",
                  "invalid device ordinal");
    cairn_state_free(state);
    close_and_check_driver(me);
}

static bool breaks_capture(test_rank *me, int node, const char *setting) {
    CHECK(setenv("CAIRN_CUDA_RELAXED_CAPTURE", setting, 1) == 0);
    test_state_reset(&me->state);
    test_open_node(me, node, NULL);
    mock_driver.broke_capture = false;
    mock_driver.is_capturing = true;
    save_in_the_background(me);
    close_and_check_driver(me);
    mock_driver.is_capturing = false;
    return mock_driver.broke_capture;
}

static void relaxed_mode_keeps_a_save_from_breaking_a_graph_capture(test_rank *me) {
    CHECK(breaks_capture(me, 0, "0"));
    CHECK(!breaks_capture(me, 1, "1"));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, tensors_save_and_load_with_a_warning),
        TEST_ON(1, tensors_save_and_load_where_pinning_is_refused),
        TEST_ON(1, an_absent_device_is_named),
        TEST_ON(1, relaxed_mode_keeps_a_save_from_breaking_a_graph_capture),
    };
    return TEST_MAIN(tests, argc, argv);
}
