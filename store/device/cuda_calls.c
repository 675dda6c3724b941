#include "device/cuda_calls.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

static struct cuda_calls calls = {.set_device = cudaSetDevice,
                                  .error_string = cudaGetErrorString,
                                  .exchange_capture_mode = cudaThreadExchangeStreamCaptureMode,
                                  .event_create = cudaEventCreateWithFlags,
                                  .event_record = cudaEventRecord,
                                  .event_synchronize = cudaEventSynchronize,
                                  .event_destroy = cudaEventDestroy,
                                  .stream_create = cudaStreamCreateWithFlags,
                                  .stream_synchronize = cudaStreamSynchronize,
                                  .stream_destroy = cudaStreamDestroy,
                                  .copy = cudaMemcpyAsync,
                                  .copy_2d = cudaMemcpy2DAsync,
                                  .host_register = cudaHostRegister,
                                  .host_unregister = cudaHostUnregister,
                                  .allocate = cudaMalloc,
                                  .free = cudaFree};

/* The driver shares its handles, flags and error numbers with the runtime, so most of its functions
 * fit the table as they are. These need an adapter. */
static struct {
    CUresult (*init)(unsigned flags);
    CUresult (*get_device)(CUdevice *device, int ordinal);
    CUresult (*retain_context)(CUcontext *context, CUdevice device);
    CUresult (*error_string)(CUresult code, const char **text);
    CUresult (*copy)(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
} driver;

/* Like the runtime, this keeps each device's primary context until the process ends. */
static cudaError_t driver_set_device(int ordinal) {
    enum { MOST_DEVICES = 256 };
    static _Atomic(CUcontext) contexts[MOST_DEVICES];
    if (ordinal < 0 || ordinal >= MOST_DEVICES) return cudaErrorInvalidDevice;
    CUcontext context = contexts[ordinal];
    if (context == NULL) {
        CUdevice device = 0;
        CUresult code = driver.init(0);
        if (code == CUDA_SUCCESS) code = driver.get_device(&device, ordinal);
        if (code == CUDA_SUCCESS) code = driver.retain_context(&context, device);
        if (code != CUDA_SUCCESS) return (cudaError_t)code;
        contexts[ordinal] = context;
    }
    return (cudaError_t)calls.set_context(context);
}

static const char *driver_error_string(cudaError_t code) {
    const char *text = NULL;
    return driver.error_string((CUresult)code, &text) == CUDA_SUCCESS ? text : "unknown error";
}

/* The driver tells the direction from the addresses. */
static cudaError_t driver_copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                               cudaStream_t stream) {
    (void)kind;
    return (cudaError_t)driver.copy((uintptr_t)to, (uintptr_t)from, size, stream);
}

static bool find(void *library, const char *name, void *function_pointer) {
    return (*(void **)function_pointer = dlsym(library, name)) != NULL;
}

static bool find_driver_calls(void *library, struct cuda_calls *found) {
    found->set_device = driver_set_device;
    found->error_string = driver_error_string;
    found->copy = driver_copy;
    found->copy_2d = NULL;
    return find(library, "cuInit", &driver.init) &&
           find(library, "cuDeviceGet", &driver.get_device) &&
           find(library, "cuDevicePrimaryCtxRetain", &driver.retain_context) &&
           find(library, "cuGetErrorString", &driver.error_string) &&
           find(library, "cuMemcpyAsync", &driver.copy) &&
           find(library, "cuThreadExchangeStreamCaptureMode", &found->exchange_capture_mode) &&
           find(library, "cuEventCreate", &found->event_create) &&
           find(library, "cuEventRecord", &found->event_record) &&
           find(library, "cuEventSynchronize", &found->event_synchronize) &&
           find(library, "cuEventDestroy_v2", &found->event_destroy) &&
           find(library, "cuStreamCreate", &found->stream_create) &&
           find(library, "cuStreamSynchronize", &found->stream_synchronize) &&
           find(library, "cuStreamDestroy_v2", &found->stream_destroy) &&
           find(library, "cuMemHostRegister_v2", &found->host_register) &&
           find(library, "cuMemHostUnregister", &found->host_unregister) &&
           find(library, "cuMemAlloc_v2", &found->allocate) &&
           find(library, "cuMemFree_v2", &found->free);
}

/* A version is the major number times 1000, plus the minor number times 10. */
static void load_driver(void) {
    static char warning[256];
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    CUresult (*get_version)(int *) = NULL;
    int version = 0;
    if (library == NULL || !find(library, "cuCtxGetCurrent", &calls.get_context) ||
        !find(library, "cuCtxSetCurrent", &calls.set_context) ||
        !find(library, "cuDriverGetVersion", &get_version) ||
        get_version(&version) != CUDA_SUCCESS || version / 1000 >= CUDART_VERSION / 1000) {
        return;
    }
    struct cuda_calls found = calls;
    if (!find_driver_calls(library, &found)) return;
    (void)snprintf(warning, sizeof warning,
                   "the driver supports CUDA %d.%d, but Cairn was built with CUDA %d, so strided "
                   "copies are slower; update the driver, or build Cairn with CUDA %d",
                   version / 1000, version % 1000 / 10, CUDART_VERSION / 1000, version / 1000);
    found.warning = warning;
    calls = found;
}

const struct cuda_calls *cuda_calls(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load_driver);
    return &calls;
}
