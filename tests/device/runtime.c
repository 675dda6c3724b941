/* The CUDA runtime by itself, in corners that saves and loads seldom reach. */
#include "device/runtime.h"

#include <dlfcn.h>

#include "device/accelerator.h"
#include "support/support.h"

static void rows_are_copied_at_any_pitch(test_rank *me) {
    const size_t pitches[] = {3, 4099, (size_t)INT32_MAX + 6};
    struct device_queue *queue;
    CHECK_OK(me, device_queue_new(0, &queue, &me->error));
    for (size_t i = 0; i < COUNT(pitches); i++) {
        char *memory = accelerator_alloc(0, pitches[i] + 3);
        char back[] = "........";
        struct device_copy there = {memory, "abc def", 3, 2, pitches[i], 4, COPY_TO_DEVICE};
        struct device_copy again = {back, memory, 3, 2, 5, pitches[i], COPY_TO_HOST};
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
    struct device_event *event;
    CHECK_REFUSED(me, device_event_record(1000, NULL, &event, &me->error), CAIRN_DEVICE,
                  "device 1000");
    CHECK(event == NULL);
    CHECK_OK(me, device_event_record(0, NULL, &event, &me->error));
    CHECK_OK(me, device_event_wait(event, &me->error));
    device_event_free(event);
}

static void *current_context(void) {
    int (*get_context)(void **);
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    CHECK(library != NULL);
    *(void **)&get_context = dlsym(library, "cuCtxGetCurrent");
    void *context;
    CHECK_EQUAL(get_context(&context), 0);
    dlclose(library);
    return context;
}

static void check_context_stays(test_rank *me, void *context) {
    struct device_queue *queue;
    CHECK_OK(me, device_queue_new(accelerator_count() - 1, &queue, &me->error));
    CHECK_OK(me, device_queue_wait(queue, &me->error));
    device_queue_free(queue);
    CHECK(current_context() == context);
}

static void a_thread_keeps_its_context_or_its_lack_of_one(test_rank *me) {
    check_context_stays(me, NULL);
    accelerator_free(accelerator_alloc(0, 1));
    CHECK(current_context() != NULL);
    check_context_stays(me, current_context());
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, rows_are_copied_at_any_pitch),
        TEST_ON(1, a_refusal_does_not_spoil_later_calls),
        TEST_ON(1, a_thread_keeps_its_context_or_its_lack_of_one),
    };
    return accelerator_count() == 0 ? 77 : TEST_MAIN(tests, argc, argv);
}
