/* The trainer's side of a real GPU. */
#include <cuda_runtime_api.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "device/accelerator.h"
#include "support/check.h"

#define CUDA(call) check_cuda(__LINE__, call)

static sem_t released;
static atomic_bool gave_up;

static void check_cuda(int line, cudaError_t code) {
    if (code != cudaSuccess) test_fail(__FILE__, line, "%s", cudaGetErrorString(code));
}

int accelerator_count(void) {
    int count = 0;
    cudaError_t code = cudaGetDeviceCount(&count);
    if (code == cudaSuccess) return count;
    printf("skipped: there is no GPU: %s\n", cudaGetErrorString(code));
    return 0;
}

void *accelerator_alloc(int device, size_t size) {
    void *memory = NULL;
    CUDA(cudaSetDevice(device));
    CUDA(cudaMalloc(&memory, size));
    return memory;
}

void accelerator_free(void *memory) {
    CUDA(cudaFree(memory));
}

/* cudaMemcpy() would wait for the default stream. */
static void copy_now(void *to, const void *from, size_t size) {
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream));
    CUDA(cudaStreamSynchronize(stream));
    CUDA(cudaStreamDestroy(stream));
}

void accelerator_write(void *to, const void *host, size_t size) {
    copy_now(to, host, size);
}

void accelerator_read(void *host, const void *from, size_t size) {
    copy_now(host, from, size);
}

void *accelerator_stream_new(int device) {
    cudaStream_t stream;
    CUDA(cudaSetDevice(device));
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

void accelerator_stream_free(void *stream) {
    CUDA(cudaStreamDestroy(stream));
}

static void dawdle(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
}

void accelerator_copy_late(void *stream, void *to, const void *from, size_t size) {
    CUDA(cudaLaunchHostFunc(stream, dawdle, NULL));
    CUDA(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream));
}

void accelerator_finish(void *stream) {
    CUDA(cudaStreamSynchronize(stream));
}

static void wait_for_release(void *unused) {
    (void)unused;
    gave_up =
        sem_timedwait(&released, &(struct timespec){.tv_sec = time(NULL) + HOLD_SECONDS}) != 0;
}

void accelerator_hold(void *stream) {
    gave_up = false;
    CHECK(sem_init(&released, 0, 0) == 0);
    CUDA(cudaLaunchHostFunc(stream, wait_for_release, NULL));
}

bool accelerator_release(void *stream) {
    (void)stream;
    bool was_held = !gave_up;
    sem_post(&released);
    return was_held;
}

void accelerator_check(void) {
    CUDA(cudaDeviceSynchronize());
}
