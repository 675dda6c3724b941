/* The part of an index that rarely changes: tensors, their shards, and who writes each chunk. */
#ifndef CAIRN_MODEL_LAYOUT_H
#define CAIRN_MODEL_LAYOUT_H

#include "model/state.h"

/* With LMDB's page header a chunk fills whole pages, and it holds whole elements of every dtype. */
enum { CHUNK_ROOM = 1 << 20, CHUNK_SIZE = CHUNK_ROOM - 16 };

enum { MAX_RANKS = 1 << 24 };

struct shard {
    uint64_t *corners; /* The offset, then the extent. */
    uint32_t *writers; /* The slots that write equal runs of its chunks, in order. */
    uint32_t writer_count;
    uint32_t owner;   /* The lowest rank that holds it. */
    uint32_t holders; /* How many do. */
};

struct tensor {
    struct tensor_spec spec; /* A free shape is that of the first shard. */
    struct shard *shards;    /* Sorted by offset or, if per-rank, by owner. */
    uint32_t shard_count;
    uint32_t source; /* The tensor that stores its bytes: itself, unless it is tied to another. */
};

struct layout {
    struct arena arena;
    struct hash hash; /* Of its encoding. */
    uint32_t ranks;
    uint32_t chunk_size;
    struct tensor *tensors; /* Sorted by name. */
    size_t count;
    size_t value_shards;
};

static inline struct box shard_box(const struct tensor *tensor, const struct shard *shard) {
    return (struct box){shard->corners, shard->corners + tensor->spec.ndim};
}

uint64_t shard_bytes(const struct tensor *tensor, const struct shard *shard);
uint64_t shard_chunks(const struct layout *layout, const struct tensor *tensor,
                      const struct shard *shard);
uint32_t shard_writer(const struct layout *layout, const struct tensor *tensor,
                      const struct shard *shard, uint64_t chunk);
uint64_t tensor_bytes(const struct tensor *tensor);

/* One chunk of a layout. */
struct chunk {
    const struct tensor *tensor;
    const struct shard *shard;
    uint64_t number;
};

size_t chunk_bytes(const struct layout *layout, struct chunk chunk);

/* These give NULL if there is none. A per-rank shard is found by `rank`, others by `offset`. */
const struct tensor *layout_find(const struct layout *layout, const char *name);
const struct shard *tensor_find_shard(const struct tensor *tensor, const uint64_t *offset,
                                      uint32_t rank);

/* Give the shards of values, in order, the lengths that they have in one version. */
void layout_set_lengths(struct layout *layout, const uint64_t *lengths);

void layout_encode(struct buffer *buffer, const struct layout *layout);
/* Into a zeroed layout, to be cleared whatever the status. */
cairn_status layout_decode(struct layout *layout, const void *data, size_t size,
                           cairn_error *error);
void layout_clear(struct layout *layout);

#endif
