/* The device runtime is the few things that the engine asks of an accelerator.
 *
 *   event  A point in one of the caller's streams.
 *   queue  A stream of the engine's own, which does not wait for the default stream.
 *
 * One implementation is linked: cuda.c, none.c, or the tests' simulated device. Every function may
 * be called from any thread, and leaves that thread's current device as it was. Work on host memory
 * alone calls none of them. */
#ifndef CAIRN_DEVICE_RUNTIME_H
#define CAIRN_DEVICE_RUNTIME_H

#include "cairn.h"

/* After a first use of a device: why copies will be slow on this host, or NULL. */
const char *device_warning(void);

struct device_event;

cairn_status device_event_record(int device, void *stream, struct device_event **event,
                                 cairn_error *error);
/* Sleep until the work that was queued before the event has finished. */
cairn_status device_event_wait(struct device_event *event, cairn_error *error);
void device_event_free(struct device_event *event);

struct device_queue;

enum copy_direction { COPY_TO_HOST, COPY_TO_DEVICE, COPY_WITHIN_DEVICE };

/* `rows` runs of `width` bytes, whose starts lie a pitch apart. Pitches are unused for one row. */
struct device_copy {
    void *to;
    const void *from;
    size_t width;
    size_t rows;
    size_t to_pitch;
    size_t from_pitch;
    enum copy_direction direction;
};

cairn_status device_queue_new(int device, struct device_queue **queue, cairn_error *error);
/* Start a copy. Its memory is in use until device_queue_wait() returns. */
cairn_status device_queue_copy(struct device_queue *queue, const struct device_copy *copy,
                               cairn_error *error);
cairn_status device_queue_wait(struct device_queue *queue, cairn_error *error);
/* Waits for the queue's copies first. */
void device_queue_free(struct device_queue *queue);

/* Pin page-aligned anonymous memory for all devices, through the context of `device`. Copies work
 * without that too, more slowly. */
cairn_status device_pin(int device, void *memory, size_t size, cairn_error *error);
void device_unpin(int device, void *memory);

/* Memory on the device. Freeing it may wait for all the device's work. */
cairn_status device_allocate(int device, size_t size, void **memory, cairn_error *error);
void device_free(int device, void *memory);

#endif
