/* The few things that the engine asks of an accelerator. One implementation is linked: cuda.c,
 * none.c, or the tests' own. Every function may be called from any thread, and leaves that
 * thread's current device as it was. Work on host memory alone calls none of them. */
#ifndef CAIRN_DEVICE_RUNTIME_H
#define CAIRN_DEVICE_RUNTIME_H

#include "cairn.h"

/* A point in one of the caller's streams. */
struct device_event;

cairn_status device_event_record(int device, void *stream, struct device_event **event,
                                 cairn_error *error);
/* Sleep until the work that was queued before the mark has finished. */
cairn_status device_event_wait(struct device_event *event, cairn_error *error);
void device_event_free(struct device_event *event);

/* A stream of the engine's own, which does not wait for the default stream. */
struct device_queue;

/* `rows` runs of `width` bytes, whose starts lie a pitch apart. Pitches are unused for one row. */
struct device_copy {
    void *to;
    const void *from;
    size_t width;
    size_t rows;
    size_t to_pitch;
    size_t from_pitch;
    bool to_device;
};

cairn_status device_queue_new(int device, struct device_queue **queue, cairn_error *error);
/* Start a copy. Its host memory is in use until device_queue_wait() returns. */
cairn_status device_queue_copy(struct device_queue *queue, const struct device_copy *copy,
                               cairn_error *error);
cairn_status device_queue_wait(struct device_queue *queue, cairn_error *error);
/* Waits for the queue's copies first. */
void device_queue_free(struct device_queue *queue);

/* Pin page-aligned anonymous memory for all devices, through the context of `device`. */
cairn_status device_pin(int device, void *memory, size_t size, cairn_error *error);
void device_unpin(int device, void *memory);

#endif
