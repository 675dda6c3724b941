/* The runtime of a build without CUDA: every use of device memory is refused. */
#include "base/error.h"
#include "device/runtime.h"

static cairn_status refuse(cairn_error *error) {
    return fail(error, CAIRN_UNSUPPORTED,
                "this build of Cairn has no CUDA support; build it where the toolkit is "
                "installed, or copy the tensors to host memory");
}

cairn_status device_event_record(int device, void *stream, struct device_event **event,
                                 cairn_error *error) {
    (void)device;
    (void)stream;
    *event = NULL;
    return refuse(error);
}

cairn_status device_event_wait(struct device_event *event, cairn_error *error) {
    (void)event;
    return refuse(error);
}

void device_event_free(struct device_event *event) {
    (void)event;
}

cairn_status device_queue_new(int device, struct device_queue **queue, cairn_error *error) {
    (void)device;
    *queue = NULL;
    return refuse(error);
}

cairn_status device_queue_copy(struct device_queue *queue, const struct device_copy *copy,
                               cairn_error *error) {
    (void)queue;
    (void)copy;
    return refuse(error);
}

cairn_status device_queue_wait(struct device_queue *queue, cairn_error *error) {
    (void)queue;
    return refuse(error);
}

void device_queue_free(struct device_queue *queue) {
    (void)queue;
}

cairn_status device_pin(int device, void *memory, size_t size, cairn_error *error) {
    (void)device;
    (void)memory;
    (void)size;
    return refuse(error);
}

void device_unpin(int device, void *memory) {
    (void)device;
    (void)memory;
}

cairn_status device_allocate(int device, size_t size, void **memory, cairn_error *error) {
    (void)device;
    (void)size;
    *memory = NULL;
    return refuse(error);
}

void device_free(int device, void *memory) {
    (void)device;
    (void)memory;
}

const char *device_warning(void) {
    return NULL;
}
