/* device/runtime.h for CUDA. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "device/cuda_calls.h"
#include "device/runtime.h"

struct device_event {
    int device;
    cudaEvent_t event;
};

struct device_queue {
    struct device_event end; /* Waiting on a stream spins, while waiting on this event sleeps. */
    cudaStream_t stream;
};

static cairn_status check(cudaError_t code, const char *action, int device, cairn_error *error) {
    if (code == cudaSuccess) return CAIRN_OK;
    return fail(error, code == cudaErrorMemoryAllocation ? CAIRN_NO_MEMORY : CAIRN_DEVICE,
                "cannot %s CUDA device %d: %s", action, device, cuda_calls()->error_string(code));
}

/* ---- The current device -------------------------------------------------------------------- */

/* What enter() changed of a thread. */
struct thread_state {
    CUcontext context;
    bool is_relaxed;
    enum cudaStreamCaptureMode capture_mode;
};

/* While any thread captures a CUDA graph in global mode, waits and allocations on other threads
 * break the capture, unless those threads are in relaxed mode. This has not run on a real GPU, so
 * it must be asked for. */
static bool relaxes_capture(void) {
    const char *setting = getenv("CAIRN_CUDA_RELAXED_CAPTURE");
    return setting != NULL && strcmp(setting, "1") == 0;
}

/* Make `device` current until leave(), which is to be called whatever this returns. */
static cudaError_t enter(int device, struct thread_state *previous) {
    const struct cuda_calls *cuda = cuda_calls();
    *previous = (struct thread_state){.capture_mode = cudaStreamCaptureModeRelaxed};
    if (cuda->get_context != NULL) (void)cuda->get_context(&previous->context);
    cudaError_t code = cuda->set_device(device);
    previous->is_relaxed = code == cudaSuccess && relaxes_capture() &&
                           cuda->exchange_capture_mode(&previous->capture_mode) == cudaSuccess;
    return code;
}

/* Going back with cudaSetDevice() would give a thread that had no context one on device 0, and so
 * cost that GPU hundreds of megabytes for each rank on the host. The driver can restore "none". */
static void leave(struct thread_state previous) {
    const struct cuda_calls *cuda = cuda_calls();
    if (previous.is_relaxed) (void)cuda->exchange_capture_mode(&previous.capture_mode);
    if (cuda->set_context != NULL) (void)cuda->set_context(previous.context);
}

const char *device_warning(void) {
    return cuda_calls()->warning;
}

static cudaError_t create_event(cudaEvent_t *event) {
    return cuda_calls()->event_create(event, cudaEventBlockingSync | cudaEventDisableTiming);
}

/* Either the event or the stream may never have been made. */
static void destroy(const struct device_event *event, cudaStream_t stream) {
    struct thread_state previous;
    if (enter(event->device, &previous) == cudaSuccess) {
        if (stream != NULL) (void)cuda_calls()->stream_synchronize(stream);
        if (stream != NULL) (void)cuda_calls()->stream_destroy(stream);
        if (event->event != NULL) (void)cuda_calls()->event_destroy(event->event);
    }
    leave(previous);
}

/* ---- Events -------------------------------------------------------------------------------- */

cairn_status device_event_record(int device, void *stream, struct device_event **event,
                                 cairn_error *error) {
    *event = NULL;
    struct device_event *made = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->device = device;
    struct thread_state previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = create_event(&made->event);
    if (code == cudaSuccess) code = cuda_calls()->event_record(made->event, stream);
    leave(previous);
    if (code == cudaSuccess) {
        *event = made;
    } else {
        device_event_free(made);
    }
    return check(code, "record an event on", device, error);
}

cairn_status device_event_wait(struct device_event *event, cairn_error *error) {
    struct thread_state previous;
    cudaError_t code = enter(event->device, &previous);
    if (code == cudaSuccess) code = cuda_calls()->event_synchronize(event->event);
    leave(previous);
    return check(code, "wait for the work on", event->device, error);
}

void device_event_free(struct device_event *event) {
    if (event != NULL) destroy(event, NULL);
    free(event);
}

/* ---- Queues -------------------------------------------------------------------------------- */

cairn_status device_queue_new(int device, struct device_queue **queue, cairn_error *error) {
    *queue = NULL;
    struct device_queue *made = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->end.device = device;
    struct thread_state previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = create_event(&made->end.event);
    if (code == cudaSuccess)
        code = cuda_calls()->stream_create(&made->stream, cudaStreamNonBlocking);
    leave(previous);
    if (code == cudaSuccess) {
        *queue = made;
    } else {
        device_queue_free(made);
    }
    return check(code, "make a stream on", device, error);
}

static cudaError_t start_copy(const struct device_copy *copy, cudaStream_t stream) {
    static const enum cudaMemcpyKind kinds[] = {[COPY_TO_HOST] = cudaMemcpyDeviceToHost,
                                                [COPY_TO_DEVICE] = cudaMemcpyHostToDevice,
                                                [COPY_WITHIN_DEVICE] = cudaMemcpyDeviceToDevice};
    enum cudaMemcpyKind kind = kinds[copy->direction];
    /* CUDA refuses a pitch of 2 GiB or more. */
    if (copy->rows > 1 && cuda_calls()->copy_2d != NULL && copy->to_pitch <= INT32_MAX &&
        copy->from_pitch <= INT32_MAX) {
        return cuda_calls()->copy_2d(copy->to, copy->to_pitch, copy->from, copy->from_pitch,
                                     copy->width, copy->rows, kind, stream);
    }
    cudaError_t code = cudaSuccess;
    for (size_t row = 0; row < copy->rows && code == cudaSuccess; row++) {
        code = cuda_calls()->copy((char *)copy->to + row * copy->to_pitch,
                                  (const char *)copy->from + row * copy->from_pitch, copy->width,
                                  kind, stream);
    }
    return code;
}

cairn_status device_queue_copy(struct device_queue *queue, const struct device_copy *copy,
                               cairn_error *error) {
    int device = queue->end.device;
    struct thread_state previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = start_copy(copy, queue->stream);
    leave(previous);
    return check(code, copy->direction == COPY_TO_DEVICE ? "copy to" : "copy from", device, error);
}

cairn_status device_queue_wait(struct device_queue *queue, cairn_error *error) {
    int device = queue->end.device;
    struct thread_state previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = cuda_calls()->event_record(queue->end.event, queue->stream);
    if (code == cudaSuccess) code = cuda_calls()->event_synchronize(queue->end.event);
    leave(previous);
    return check(code, "finish copying on", device, error);
}

void device_queue_free(struct device_queue *queue) {
    if (queue != NULL) destroy(&queue->end, queue->stream);
    free(queue);
}

/* ---- Memory -------------------------------------------------------------------------------- */

cairn_status device_pin(int device, void *memory, size_t size, cairn_error *error) {
    struct thread_state previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess)
        code = cuda_calls()->host_register(memory, size, cudaHostRegisterPortable);
    leave(previous);
    return check(code, "pin host memory for", device, error);
}

void device_unpin(int device, void *memory) {
    struct thread_state previous;
    if (enter(device, &previous) == cudaSuccess) (void)cuda_calls()->host_unregister(memory);
    leave(previous);
}

cairn_status device_allocate(int device, size_t size, void **memory, cairn_error *error) {
    struct thread_state previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = cuda_calls()->allocate(memory, size);
    leave(previous);
    if (code != cudaSuccess) *memory = NULL;
    return check(code, "allocate memory on", device, error);
}

void device_free(int device, void *memory) {
    struct thread_state previous;
    if (enter(device, &previous) == cudaSuccess) (void)cuda_calls()->free(memory);
    leave(previous);
}
