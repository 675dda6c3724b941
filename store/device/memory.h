/* Moving bytes between the engine's own memory and a state's, wherever that lies. */
#ifndef CAIRN_DEVICE_MEMORY_H
#define CAIRN_DEVICE_MEMORY_H

#include "model/state.h"

enum { NO_DEVICE = -1 };

/* Memory that a handle keeps between calls, because fresh pages fill ten times slower than used
 * ones and pinning them takes longer still. Zero is empty. */
struct staging {
    uint8_t *data;
    size_t size;
    bool pinned;
    int device;
};

/* At least `size` bytes, pinned unless `device` is NO_DEVICE. Its content is not kept. */
cairn_status staging_reserve(struct staging *staging, size_t size, int device, cairn_error *error);
void staging_free(struct staging *staging);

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

/* One thread's copies, which may finish as late as lane_wait(). Zero is new. */
struct copier {
    struct device_queue *queue;
    int device;
    bool busy;
};

/* NULL unless the bytes can be used where they are. */
static inline uint8_t *location_in_host(const struct location *location, uint64_t offset) {
    return location->memory == CAIRN_HOST ? location->data + offset : NULL;
}

cairn_status copier_read(struct copier *copier, const struct location *from, uint64_t offset,
                         void *to, size_t size, cairn_error *error);
/* The block is in bytes: its stored side lies in `from`, and its wanted side in `to`. */
cairn_status copier_write(struct copier *copier, const uint8_t *from, const struct location *to,
                          struct block block, cairn_error *error);
cairn_status copier_wait(struct copier *copier, cairn_error *error);
void copier_free(struct copier *copier);

#endif
