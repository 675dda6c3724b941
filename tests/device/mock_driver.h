/* A stand-in for NVIDIA's driver, libcuda.so.1, of the major version before the toolkit's. It has
 * one device, whose memory is host memory. A copy happens only when its stream is waited for. */
#ifndef TESTS_DEVICE_MOCK_DRIVER_H
#define TESTS_DEVICE_MOCK_DRIVER_H

#include <stdatomic.h>
#include <stdbool.h>

struct mock_driver {
    atomic_bool refuses_pins;
    atomic_bool is_capturing;   /* Some thread is capturing a graph in global mode. */
    atomic_bool broke_capture;  /* Meanwhile a thread that was not relaxed waited or allocated. */
    atomic_bool lacked_context; /* A call needed a context, and its thread had none. */
    atomic_int objects;         /* Events, streams, pins and allocations that exist. */
};

extern struct mock_driver mock_driver;

/* Whether this thread has no context and the default capture mode, as it had at its start. */
bool mock_thread_is_untouched(void);

#endif
