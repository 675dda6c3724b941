/* A slice is the part of one stored chunk that lies in a wanted box. It is the unit of reading. */
#ifndef CAIRN_MODEL_SLICE_H
#define CAIRN_MODEL_SLICE_H

#include "model/layout.h"

struct slice {
    struct chunk chunk;
    struct overlap overlap; /* Of the chunk's whole shard with the box. */
    uint64_t first;         /* The elements [first, end) of the overlap lie in this chunk. */
    uint64_t end;
    uint64_t origin; /* The element of the shard at which the chunk begins. */
};

/* Iterate over the slices of a shard that lie in `box`. Both return false when there are no
 * more. */
bool slice_first(const struct layout *layout, const struct tensor *tensor,
                 const struct shard *shard, struct box box, struct slice *slice);
bool slice_next(const struct layout *layout, struct slice *slice);

/* The slice of a given chunk. Returns false if it is empty. */
bool slice_of(const struct layout *layout, struct chunk chunk, struct box box, struct slice *slice);

/* The slice's size in the saved dtype. */
size_t slice_bytes(const struct slice *slice);

/* How a slice's bytes are arranged in a buffer. */
enum slice_packing {
    IN_CHUNK, /* At their places in the chunk. */
    PACKED    /* One after another. */
};

/* The next block of the copy from a buffer that holds the slice, arranged as `packing` says, to the
 * wanted box. The block is measured in bytes of `dtype`. Start with `*at` equal to slice->first,
 * and call this until it reaches slice->end. */
struct block slice_block(const struct slice *slice, enum slice_packing packing, cairn_dtype dtype,
                         uint64_t *at);

/* Copy the slice's bytes out of its whole chunk, one after another. */
void slice_pack(const struct slice *slice, const uint8_t *chunk, uint8_t *packed);

#endif
