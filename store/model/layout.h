/* A layout says how a version's tensors are divided. It is the part of a version's index that
 * rarely changes, so many versions share one; table.h has the other part.
 *
 * A tensor consists of shards, each a box that some ranks held. A shard's bytes are split into
 * chunks of about 1 MiB. A slot is a rank of the job that saved the version, and each chunk is
 * written by one slot. A tied tensor has the same bytes as another, and stores none of its own. */
#ifndef CAIRN_MODEL_LAYOUT_H
#define CAIRN_MODEL_LAYOUT_H

#include "model/state.h"

/* With LMDB's page header a chunk fills whole pages, and it holds whole elements of every dtype. */
enum { CHUNK_ROOM = 1 << 20, CHUNK_SIZE = CHUNK_ROOM - 16 };

enum { MAX_RANKS = 1 << 24 };

struct shard {
    uint64_t *corners; /* The offset, then the extent. */
    uint32_t *writers; /* The slots that write it. Each takes an equal run of chunks, in order. */
    uint32_t writer_count;
    uint32_t owner;   /* The lowest rank that holds it. */
    uint32_t holders; /* How many ranks hold it. */
};

struct tensor {
    struct tensor_spec spec; /* If spec_has_free_shape(), the shape here is the first shard's. */
    struct shard *shards;    /* Sorted by offset or, if per-rank, by owner. */
    uint32_t shard_count;
    /* The index of the tensor that stores its bytes: its own, unless it is tied. */
    uint32_t source;
};

struct layout {
    struct arena arena;
    struct hash hash; /* Of its encoding. */
    uint32_t ranks;
    bool has_extra_slots; /* See thinning.h. */
    uint32_t chunk_size;
    struct tensor *tensors; /* Sorted by name. */
    size_t count;
    size_t value_shards;
};

static inline struct box shard_box(const struct tensor *tensor, const struct shard *shard) {
    return (struct box){shard->corners, shard->corners + tensor->spec.ndim};
}

static inline size_t layout_slots(const struct layout *layout) {
    return (size_t)layout->ranks * (layout->has_extra_slots ? 2 : 1);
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

/* These return NULL if there is no match. A per-rank shard is found by `rank`, and any other by
 * `offset`. */
const struct tensor *layout_find(const struct layout *layout, const char *name);
const struct shard *tensor_find_shard(const struct tensor *tensor, const uint64_t *offset,
                                      uint32_t rank);

/* Set the length of each shard of a value, in the layout's order. Lengths differ between versions,
 * so they are stored in the table and not in the layout. */
void layout_set_lengths(struct layout *layout, const uint64_t *lengths);

void layout_encode(struct buffer *buffer, const struct layout *layout);
/* Decode into a zeroed layout. Call layout_clear() afterwards, also after a failure. */
cairn_status layout_decode(struct layout *layout, const void *data, size_t size,
                           cairn_error *error);
void layout_clear(struct layout *layout);

#endif
