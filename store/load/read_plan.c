#include "load/read_plan.h"

/* Reading this many unwanted bytes costs less than another request. */
enum { LARGEST_GAP = 16 << 10 };

static int compare_positions(const void *left, const void *right) {
    return chunk_compare_positions(&((const struct planned_chunk *)left)->chain.whole,
                                   &((const struct planned_chunk *)right)->chain.whole);
}

struct read_request read_request_for(const struct planned_chunk *chunk) {
    return (struct read_request){blocks_around(chunk_extent(&chunk->chain.whole)), chunk->policy,
                                 chunk, 1};
}

/* Extend a request by the one that follows it, if they are near and fit. */
static bool merge(struct read_request *request, const struct read_request *next) {
    uint64_t end = max_u64(extent_end(request->blocks), extent_end(next->blocks));
    if (next->chunks->chain.whole.segment != request->chunks->chain.whole.segment ||
        next->blocks.offset > extent_end(request->blocks) + LARGEST_GAP ||
        end - request->blocks.offset > CHUNK_ROOM) {
        return false;
    }
    request->blocks.size = end - request->blocks.offset;
    request->chunk_count++;
    if (next->policy == FILL_CACHE) request->policy = FILL_CACHE;
    return true;
}

cairn_status read_plan_finish(struct read_plan *plan, cairn_error *error) {
    if (plan->chunks.failed) return fail_memory(error);
    struct planned_chunk *chunks = buffer_items(&plan->chunks, struct planned_chunk);
    size_t count = buffer_count(&plan->chunks, struct planned_chunk);
    sort(chunks, count, sizeof *chunks, compare_positions);
    struct read_request *last = NULL;
    for (size_t i = 0; i < count; i++) {
        struct read_request next = read_request_for(&chunks[i]);
        if (last != NULL && merge(last, &next)) continue;
        last = buffer_extend(&plan->requests, sizeof *last);
        if (last == NULL) return fail_memory(error);
        *last = next;
    }
    return CAIRN_OK;
}

void read_plan_free(struct read_plan *plan) {
    buffer_free(&plan->chunks);
    buffer_free(&plan->requests);
    arena_free(&plan->links);
}
