/* A copier moves bytes between the engine's memory and a shard, which may lie in host memory, in a
 * file or on a device. It belongs to one thread. */
#ifndef CAIRN_DEVICE_COPIER_H
#define CAIRN_DEVICE_COPIER_H

#include "model/state.h"

/* Its copies may finish as late as copier_wait(). Zero is new. */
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
/* The same from a shard on a device, to other memory on that device. */
cairn_status copier_read_on_device(struct copier *copier, const struct location *from,
                                   uint64_t offset, void *to, size_t size, cairn_error *error);
/* The block is in bytes. Its `stored` fields apply to `from`, and its `wanted` fields to `to`. */
cairn_status copier_write(struct copier *copier, const uint8_t *from, const struct location *to,
                          struct block block, cairn_error *error);
/* The reverse of that copy. */
cairn_status copier_read_block(struct copier *copier, const struct location *from, uint8_t *to,
                               struct block block, cairn_error *error);
cairn_status copier_wait(struct copier *copier, cairn_error *error);
void copier_free(struct copier *copier);

#endif
