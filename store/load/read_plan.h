/* A read plan turns the chunks that a rank needs into read requests. Each chunk is read once,
 * however many pieces it has, and neighbours in a file share a request. Planning does no I/O. */
#ifndef CAIRN_LOAD_READ_PLAN_H
#define CAIRN_LOAD_READ_PLAN_H

#include "format/chain.h"
#include "load/piece.h"

struct planned_chunk {
    struct chain chain; /* Requests read its whole chunk, and not its deltas. */
    struct piece *pieces;
    size_t piece_count;
    enum cache_policy policy;
};

/* One read, of at most CHUNK_ROOM bytes. */
struct read_request {
    struct extent blocks;
    enum cache_policy policy;
    const struct planned_chunk *chunks; /* Of one segment. */
    size_t chunk_count;
};

/* Zero is empty. */
struct read_plan {
    struct buffer chunks;   /* Of struct planned_chunk. The caller adds these. */
    struct buffer requests; /* Of struct read_request. */
    struct arena links;     /* Of the chunks' chains. */
};

/* Sort the chunks as they lie in their files, and make the requests. Each chunk must have passed
 * chunk_check_extent(). */
cairn_status read_plan_finish(struct read_plan *plan, cairn_error *error);
void read_plan_free(struct read_plan *plan);

/* The request for one chunk alone. */
struct read_request read_request_for(const struct planned_chunk *chunk);

#endif
