/* A chain has a small record in each of many segments, so reading chains one by one would take a
 * request for every link. A prefetch reads the deltas of many chains together, in a few large
 * requests for each segment. It affects only speed: a link that it cannot read is read again when
 * it is applied, and fails then. All of it is local. */
#ifndef CAIRN_FORMAT_CHAIN_PREFETCH_H
#define CAIRN_FORMAT_CHAIN_PREFETCH_H

#include "format/chain.h"

/* Zero is empty. */
struct chain_prefetch {
    enum cache_policy policy; /* The caller may set it. */
    struct buffer links;      /* Of struct link *. */
    uint64_t bytes;           /* Of their records. */
    uint8_t *memory;
    size_t memory_size;
};

/* The chain's links must stay where they are until the prefetch is cleared. */
void chain_prefetch_add(struct chain_prefetch *prefetch, const struct chain *chain);

/* Whether it is time to run it, to bound its memory. */
bool chain_prefetch_is_full(const struct chain_prefetch *prefetch);

/* Read the deltas that were added, and set their links' `record`. Call it once. */
void chain_prefetch_run(struct chain_prefetch *prefetch, unsigned threads);

/* Take the records from their links, and leave it empty. */
void chain_prefetch_clear(struct chain_prefetch *prefetch);

#endif
