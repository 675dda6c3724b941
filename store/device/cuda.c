/* The runtime for CUDA memory. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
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
                "cannot %s CUDA device %d: %s", action, device, cudaGetErrorString(code));
}

/* ---- The current device -------------------------------------------------------------------- */

/* Going back with cudaSetDevice() would give a thread that had no context one on device 0, and so
 * cost that GPU hundreds of megabytes for each rank on the host. The driver can restore "none". */
static struct {
    CUresult (*get_context)(CUcontext *);
    CUresult (*set_context)(CUcontext);
} driver;

static void find_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (library == NULL) return;
    *(void **)&driver.get_context = dlsym(library, "cuCtxGetCurrent");
    *(void **)&driver.set_context = dlsym(library, "cuCtxSetCurrent");
}

/* Make `device` current until leave(), which is to be called whatever this returns. */
static cudaError_t enter(int device, CUcontext *previous) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, find_driver);
    *previous = NULL;
    if (driver.get_context != NULL) (void)driver.get_context(previous);
    return cudaSetDevice(device);
}

static void leave(CUcontext previous) {
    if (driver.set_context != NULL) (void)driver.set_context(previous);
}

static cudaError_t create_event(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventBlockingSync | cudaEventDisableTiming);
}

/* Either the event or the stream may never have been made. */
static void destroy(const struct device_event *event, cudaStream_t stream) {
    CUcontext previous;
    if (enter(event->device, &previous) == cudaSuccess) {
        if (stream != NULL) (void)cudaStreamSynchronize(stream);
        if (stream != NULL) (void)cudaStreamDestroy(stream);
        if (event->event != NULL) (void)cudaEventDestroy(event->event);
    }
    leave(previous);
}

/* ---- Marks --------------------------------------------------------------------------------- */

cairn_status device_event_record(int device, void *stream, struct device_event **event,
                                 cairn_error *error) {
    *event = NULL;
    struct device_event *made = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->device = device;
    CUcontext previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = create_event(&made->event);
    if (code == cudaSuccess) code = cudaEventRecord(made->event, stream);
    leave(previous);
    if (code == cudaSuccess) {
        *event = made;
    } else {
        device_event_free(made);
    }
    return check(code, "mark the stream on", device, error);
}

cairn_status device_event_wait(struct device_event *event, cairn_error *error) {
    CUcontext previous;
    cudaError_t code = enter(event->device, &previous);
    if (code == cudaSuccess) code = cudaEventSynchronize(event->event);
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
    CUcontext previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = create_event(&made->end.event);
    if (code == cudaSuccess) code = cudaStreamCreateWithFlags(&made->stream, cudaStreamNonBlocking);
    leave(previous);
    if (code == cudaSuccess) {
        *queue = made;
    } else {
        device_queue_free(made);
    }
    return check(code, "make a stream on", device, error);
}

static cudaError_t start_copy(const struct device_copy *copy, cudaStream_t stream) {
    enum cudaMemcpyKind kind = copy->to_device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    if (copy->rows > 1 && copy->to_pitch <= INT32_MAX && copy->from_pitch <= INT32_MAX) {
        return cudaMemcpy2DAsync(copy->to, copy->to_pitch, copy->from, copy->from_pitch,
                                 copy->width, copy->rows, kind, stream);
    }
    /* CUDA refuses a pitch of 2 GiB or more. */
    cudaError_t code = cudaSuccess;
    for (size_t row = 0; row < copy->rows && code == cudaSuccess; row++) {
        code = cudaMemcpyAsync((char *)copy->to + row * copy->to_pitch,
                               (const char *)copy->from + row * copy->from_pitch, copy->width, kind,
                               stream);
    }
    return code;
}

cairn_status device_queue_copy(struct device_queue *queue, const struct device_copy *copy,
                               cairn_error *error) {
    int device = queue->end.device;
    CUcontext previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = start_copy(copy, queue->stream);
    leave(previous);
    return check(code, copy->to_device ? "copy to" : "copy from", device, error);
}

cairn_status device_queue_wait(struct device_queue *queue, cairn_error *error) {
    int device = queue->end.device;
    CUcontext previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = cudaEventRecord(queue->end.event, queue->stream);
    if (code == cudaSuccess) code = cudaEventSynchronize(queue->end.event);
    leave(previous);
    return check(code, "finish copying on", device, error);
}

void device_queue_free(struct device_queue *queue) {
    if (queue != NULL) destroy(&queue->end, queue->stream);
    free(queue);
}

/* ---- Pinned memory ------------------------------------------------------------------------- */

cairn_status device_pin(int device, void *memory, size_t size, cairn_error *error) {
    CUcontext previous;
    cudaError_t code = enter(device, &previous);
    if (code == cudaSuccess) code = cudaHostRegister(memory, size, cudaHostRegisterPortable);
    leave(previous);
    return check(code, "pin host memory for", device, error);
}

void device_unpin(int device, void *memory) {
    CUcontext previous;
    if (enter(device, &previous) == cudaSuccess) (void)cudaHostUnregister(memory);
    leave(previous);
}
