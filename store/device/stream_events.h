/* A stream event is a point in one of the caller's CUDA streams. Copies wait for it, so that
 * they see the results of the kernels that were queued before the call. */
#ifndef CAIRN_DEVICE_STREAM_EVENTS_H
#define CAIRN_DEVICE_STREAM_EVENTS_H

#include "device/staging.h"
#include "model/state.h"

/* The points in the caller's streams that copies must wait for. Zero is empty. */
struct stream_events {
    struct buffer list;
    int device; /* One that the state uses, or NO_DEVICE. */
};

/* On the caller's thread, before the call returns. To be freed whatever the status. */
cairn_status stream_events_record(struct stream_events *events, const cairn_state *state,
                                  cairn_error *error);
cairn_status stream_events_wait(const struct stream_events *events, cairn_error *error);
void stream_events_free(struct stream_events *events);

#endif
