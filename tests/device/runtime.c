/* The CUDA runtime by itself, in corners that saves and loads seldom reach. */
#include "device/runtime.h"

#include "device/accelerator.h"
#include "support/support.h"

static void rows_are_copied_at_any_pitch(test_rank *me) {
    const size_t pitches[] = {3, 4099, (size_t)INT32_MAX + 6};
    struct device_queue *queue;
    CHECK_OK(me, device_queue_new(0, &queue, &me->error));
    for (size_t i = 0; i < COUNT(pitches); i++) {
        char *memory = accelerator_alloc(0, pitches[i] + 3);
        char back[] = "........";
        struct device_copy there = {memory, "abc def", 3, 2, pitches[i], 4, true};
        struct device_copy again = {back, memory, 3, 2, 5, pitches[i], false};
        CHECK_OK(me, device_queue_copy(queue, &there, &me->error));
        CHECK_OK(me, device_queue_copy(queue, &again, &me->error));
        CHECK_OK(me, device_queue_wait(queue, &me->error));
        CHECK_STRING(back, "abc..def");
        accelerator_read(back, memory + pitches[i], 3);
        CHECK_STRING(back, "def..def");
        accelerator_free(memory);
    }
    device_queue_free(queue);
}

static void a_refusal_does_not_spoil_later_calls(test_rank *me) {
    struct device_mark *mark;
    CHECK_REFUSED(me, device_mark_new(1000, NULL, &mark, &me->error), CAIRN_DEVICE, "device 1000");
    CHECK(mark == NULL);
    CHECK_OK(me, device_mark_new(0, NULL, &mark, &me->error));
    CHECK_OK(me, device_mark_wait(mark, &me->error));
    device_mark_free(mark);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, rows_are_copied_at_any_pitch),
        TEST_ON(1, a_refusal_does_not_spoil_later_calls),
    };
    return accelerator_count() == 0 ? 77 : TEST_MAIN(tests, argc, argv);
}
