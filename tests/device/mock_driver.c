/* The declarations come from NVIDIA's cuda.h, so the names and signatures are the real ones. */
#include "device/mock_driver.h"

#include <cuda.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(*-parameter-name,performance-no-int-to-ptr) */

struct pending_copy {
    struct pending_copy *next;
    void *to;
    const void *from;
    size_t size;
};

struct CUstream_st {
    struct pending_copy *copies;
};

struct CUevent_st {
    CUstream stream;
};

struct CUctx_st {
    int unused;
};

struct mock_driver mock_driver;
static struct CUctx_st primary_context;
static atomic_bool initialized;
static _Thread_local CUcontext current;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool mock_thread_is_untouched(void) {
    return current == NULL && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

static CUresult use_context(int new_objects) {
    if (current == NULL) mock_driver.lacked_context = true;
    mock_driver.objects += new_objects;
    return CUDA_SUCCESS;
}

static CUresult use_unsafely(int new_objects) {
    if (mock_driver.is_capturing && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
        mock_driver.broke_capture = true;
    }
    return use_context(new_objects);
}

CUresult cuDriverGetVersion(int *version) {
    *version = (CUDA_VERSION / 1000 - 1) * 1000 + 40;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    initialized = flags == 0;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_NOT_SUPPORTED ? "operation not supported" : "invalid device ordinal";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
    return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &primary_context + device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    *stream = calloc(1, sizeof **stream);
    return use_context(1);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    struct pending_copy *copy = malloc(sizeof *copy);
    if (copy == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
    *copy = (struct pending_copy){stream->copies, (void *)to, (const void *)from, size};
    stream->copies = copy;
    return use_context(0);
}

CUresult cuStreamSynchronize(CUstream stream) {
    while (stream != NULL && stream->copies != NULL) {
        struct pending_copy *copy = stream->copies;
        memcpy(copy->to, copy->from, copy->size);
        stream->copies = copy->next;
        free(copy);
    }
    return use_unsafely(0);
}

CUresult cuStreamDestroy(CUstream stream) {
    free(stream);
    return use_context(-1);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    if (flags != (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    *event = calloc(1, sizeof **event);
    return use_context(1);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    event->stream = stream;
    return use_context(0);
}

CUresult cuEventSynchronize(CUevent event) {
    return cuStreamSynchronize(event->stream);
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return use_context(-1);
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned flags) {
    if (memory == NULL || size == 0 || flags != CU_MEMHOSTREGISTER_PORTABLE)
        return CUDA_ERROR_INVALID_VALUE;
    return mock_driver.refuses_pins ? CUDA_ERROR_NOT_SUPPORTED : use_unsafely(1);
}

CUresult cuMemHostUnregister(void *memory) {
    return memory != NULL ? use_unsafely(-1) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc(CUdeviceptr *memory, size_t size) {
    *memory = (CUdeviceptr)malloc(size);
    return use_unsafely(1);
}

CUresult cuMemFree(CUdeviceptr memory) {
    free((void *)memory);
    return use_unsafely(-1);
}

/* NOLINTEND(*-parameter-name,performance-no-int-to-ptr) */
