/* A device that is not there, because the build lacks CUDA or the host lacks a driver or that GPU.
 */
#include "support/support.h"

static void an_absent_device_is_an_error_on_all_ranks(test_rank *me) {
    const cairn_status expected = WITH_CUDA ? CAIRN_DEVICE : CAIRN_UNSUPPORTED;
    test_open(me, NULL);
    test_shard *w = test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(10, 3)));
    test_save(me, 1);

    cairn_state *state;
    cairn_shard shard = test_describe(w);
    shard.memory = me->rank == 1 ? CAIRN_CUDA : CAIRN_HOST;
    shard.device = 1000;
    CHECK_OK(me, cairn_state_new(&state, &me->error));
    CHECK_OK(me, cairn_state_add(state, &shard, &me->error));
    CHECK_ALL_FAIL(me, cairn_save(me->store, 2, state, NULL, &me->error), expected, "CUDA");
    CHECK_ALL_FAIL(me, cairn_load(me->store, "1", state, NULL, NULL, &me->error), expected, "CUDA");
    cairn_state_free(state);
    LOAD(me, "latest", 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST_ON(2, an_absent_device_is_an_error_on_all_ranks)};
    return TEST_MAIN(tests, argc, argv);
}
