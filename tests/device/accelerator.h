/* A device as a trainer uses it. simulated.c and cuda.c implement this. */
#ifndef TESTS_DEVICE_ACCELERATOR_H
#define TESTS_DEVICE_ACCELERATOR_H

#include <stdbool.h>
#include <stddef.h>

/* How many devices there are. If none, this prints why. */
int accelerator_count(void);

void *accelerator_alloc(int device, size_t size);
void accelerator_free(void *memory);

/* These act at once, and wait for no stream. */
void accelerator_write(void *to, const void *host, size_t size);
void accelerator_read(void *host, const void *from, size_t size);

/* A stream may also be NULL, the default one. */
void *accelerator_stream_new(int device);
void accelerator_stream_free(void *stream);

/* Queue a copy within the device that happens late, as if after a long kernel. */
void accelerator_copy_late(void *stream, void *to, const void *from, size_t size);
void accelerator_finish(void *stream);

/* Stall one stream until it is released. To turn a deadlock into a failure it gives up after
 * HOLD_SECONDS, and then accelerator_release() returns false. */
enum { HOLD_SECONDS = 20 };
void accelerator_hold(void *stream);
bool accelerator_release(void *stream);

/* With every store closed: fail the test if the library misused the device or leaked from it. */
void accelerator_check(void);

#endif
