/* A piece is the part of one saved chunk that one target needs (see bind.h). It is the unit that a
 * load reads, sends to a peer, and tries again from another copy. */
#ifndef CAIRN_LOAD_PIECE_H
#define CAIRN_LOAD_PIECE_H

#include "format/sealed_reader.h"
#include "load/bind.h"

struct piece {
    const struct target *target;
    const struct shard *shard;
    uint64_t number; /* Of the chunk, in the shard. */
    uint32_t size;   /* In the saved dtype. */
    uint32_t slot;   /* That wrote the chunk. */
    uint32_t site;   /* To read it from, in this round. */
    int turn;        /* Of the relay in which it arrives from a peer, or 0 if this rank reads it. */
    bool compares;   /* It is compared with the target's bytes, and not written to them. */
    bool done;
};

static inline struct chunk piece_chunk(const struct piece *piece) {
    return (struct chunk){piece->target->source, piece->shard, piece->number};
}

#endif
