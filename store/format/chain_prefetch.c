#include "format/chain_prefetch.h"

#include "base/pages.h"
#include "base/workers.h"

enum { ENOUGH_BYTES = 32 << 20, LARGEST_REQUEST = 4 << 20, REQUESTS_IN_FLIGHT = 16 };

/* Reading this many unwanted bytes costs less than another request. */
enum { LARGEST_GAP = 16 << 10 };

/* One read, for links that are neighbours in a segment. */
struct request {
    struct link **links;
    size_t count;
    struct extent blocks;
    enum cache_policy policy;
    uint8_t *memory;
};

void chain_prefetch_add(struct chain_prefetch *prefetch, const struct chain *chain) {
    for (size_t i = 0; i < chain->count; i++) {
        struct link *link = &chain->deltas[i];
        put_bytes(&prefetch->links, &link, sizeof(struct link *));
        prefetch->bytes += blocks_around(chunk_extent(&link->chunk)).size;
    }
}

bool chain_prefetch_is_full(const struct chain_prefetch *prefetch) {
    return prefetch->bytes >= ENOUGH_BYTES;
}

static int compare_links(const void *left, const void *right) {
    return chunk_compare_positions(&(*(struct link *const *)left)->chunk,
                                   &(*(struct link *const *)right)->chunk);
}

/* Add the link that follows the request's, if it is near and fits. */
static bool extend(struct request *request, const struct link *link) {
    struct extent blocks = blocks_around(chunk_extent(&link->chunk));
    uint64_t end = max_u64(extent_end(request->blocks), extent_end(blocks));
    if (link->chunk.segment != request->links[0]->chunk.segment ||
        blocks.offset > extent_end(request->blocks) + LARGEST_GAP ||
        end - request->blocks.offset > LARGEST_REQUEST) {
        return false;
    }
    request->blocks.size = end - request->blocks.offset;
    request->count++;
    return true;
}

static void plan_requests(const struct chain_prefetch *prefetch, struct buffer *requests) {
    struct link **links = buffer_items(&prefetch->links, struct link *);
    size_t count = buffer_count(&prefetch->links, struct link *);
    struct request *last = NULL;
    sort(links, count, sizeof(struct link *), compare_links);
    for (size_t i = 0; i < count; i++) {
        if (last != NULL && extend(last, links[i])) continue;
        last = buffer_extend(requests, sizeof *last);
        if (last == NULL) return;
        *last = (struct request){&links[i], 1, blocks_around(chunk_extent(&links[i]->chunk)),
                                 .policy = prefetch->policy};
    }
}

static cairn_status run_request(void *context, unsigned worker, size_t index, cairn_error *error) {
    (void)worker;
    const struct request *request = (const struct request *)context + index;
    cairn_status status = sealed_read_blocks(request->links[0]->chunk.segment, request->blocks,
                                             request->policy, request->memory, error);
    for (size_t i = 0; i < request->count && status == CAIRN_OK; i++) {
        struct link *link = request->links[i];
        link->record = request->memory + (link->chunk.record->offset - request->blocks.offset);
    }
    return CAIRN_OK;
}

void chain_prefetch_run(struct chain_prefetch *prefetch, unsigned threads) {
    struct buffer list = {0};
    plan_requests(prefetch, &list);
    struct request *requests = buffer_items(&list, struct request);
    size_t count = buffer_count(&list, struct request);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += requests[i].blocks.size;
    if (size > 0) prefetch->memory = pages_map(size);
    prefetch->memory_size = size;
    if (prefetch->memory != NULL) {
        for (size_t i = 0, used = 0; i < count; used += requests[i++].blocks.size)
            requests[i].memory = prefetch->memory + used;
        cairn_error ignored;
        struct work work = {count, threads, requests, run_request, REQUESTS_IN_FLIGHT};
        (void)work_run(&work, &ignored);
    }
    buffer_free(&list);
}

void chain_prefetch_clear(struct chain_prefetch *prefetch) {
    for (size_t i = 0; i < buffer_count(&prefetch->links, struct link *); i++)
        buffer_items(&prefetch->links, struct link *)[i]->record = NULL;
    buffer_free(&prefetch->links);
    pages_unmap(prefetch->memory, prefetch->memory_size);
    *prefetch = (struct chain_prefetch){0};
}
