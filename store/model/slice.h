/* The part of one chunk that lies in a wanted box: the unit of reading. */
#ifndef CAIRN_MODEL_SLICE_H
#define CAIRN_MODEL_SLICE_H

#include "model/layout.h"

struct slice {
    struct chunk chunk;
    struct overlap overlap; /* Of the chunk's whole shard with the box. */
    uint64_t first;         /* The shared elements [first, end) lie in this chunk... */
    uint64_t end;
    uint64_t origin; /* ...which begins at this element of the shard. */
};

/* The first cut of a shard, and the one after `cut`. False if there is none. */
bool slice_first(const struct layout *layout, const struct tensor *tensor,
                 const struct shard *shard, struct box box, struct slice *slice);
bool slice_next(const struct layout *layout, struct slice *slice);

/* The cut of a given chunk. False if it is empty. */
bool slice_of(const struct layout *layout, struct chunk chunk, struct box box, struct slice *slice);

/* In the saved dtype. */
size_t slice_bytes(const struct slice *slice);

/* Where a cut's bytes are, or are to go. */
enum slice_packing {
    IN_CHUNK, /* At their places in the chunk. */
    PACKED    /* One after another. */
};

/* The next block of the cut, in bytes of `dtype`, with the cut in that form as its stored side
 * and the box as its wanted side. `at` starts as cut->first, and is moved on. */
struct block slice_block(const struct slice *slice, enum slice_packing packing, cairn_dtype dtype,
                         uint64_t *at);

void slice_pack(const struct slice *slice, const uint8_t *chunk, uint8_t *packed);

#endif
