/* The CUDA functions that cuda.c uses, as a table.
 *
 * They normally come from the CUDA runtime that is linked into Cairn. That runtime refuses a driver
 * of an earlier major version than its own, although the trainer's own runtime may work with it.
 * The table then holds the driver's functions, which every version has. */
#ifndef CAIRN_DEVICE_CUDA_CALLS_H
#define CAIRN_DEVICE_CUDA_CALLS_H

#include <cuda.h>
#include <cuda_runtime_api.h>

/* Each has the signature and the meaning of its namesake in the runtime. */
struct cuda_calls {
    __typeof__(cudaSetDevice) *set_device;
    __typeof__(cudaGetErrorString) *error_string;
    __typeof__(cudaThreadExchangeStreamCaptureMode) *exchange_capture_mode;
    __typeof__(cudaEventCreateWithFlags) *event_create;
    __typeof__(cudaEventRecord) *event_record;
    __typeof__(cudaEventSynchronize) *event_synchronize;
    __typeof__(cudaEventDestroy) *event_destroy;
    __typeof__(cudaStreamCreateWithFlags) *stream_create;
    __typeof__(cudaStreamSynchronize) *stream_synchronize;
    __typeof__(cudaStreamDestroy) *stream_destroy;
    __typeof__(cudaMemcpyAsync) *copy;
    __typeof__(cudaMemcpy2DAsync) *copy_2d; /* NULL with the driver's functions. */
    __typeof__(cudaHostRegister) *host_register;
    __typeof__(cudaHostUnregister) *host_unregister;
    __typeof__(cudaMalloc) *allocate;
    __typeof__(cudaFree) *free;

    /* These two are always the driver's, and are NULL if there is no driver. */
    CUresult (*get_context)(CUcontext *context);
    CUresult (*set_context)(CUcontext context);

    const char *warning; /* Says why the driver's functions are used, or is NULL. */
};

/* The first call loads the driver. Any thread may call this. */
const struct cuda_calls *cuda_calls(void);

#endif
