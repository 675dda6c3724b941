#include "load/read_pool.h"

#include "format/chain_prefetch.h"
#include "load/read_plan.h"

/* Slots are read in batches, each of which ends once its slots have this many segments. */
enum { SEGMENTS_IN_BATCH = 16 };

/* For this many pieces the kernel's readahead would read more than the load does. */
enum { FEW_PIECES = 8 };

static unsigned worker_count(const struct tier *tier) {
    return work_io_workers(tier_options(tier)->threads, UINT64_MAX);
}

size_t read_pool_memory(const struct tier *tier, const struct binding *binding) {
    return worker_count(tier) * (2 * CHUNK_ROOM + delivery_memory(binding));
}

void read_pool_begin(struct read_pool *pool, struct tier *tier, uint64_t iteration,
                     const struct binding *binding, uint8_t *memory, struct progress *progress) {
    size_t count = worker_count(tier);
    *pool = (struct read_pool){tier,
                               iteration,
                               progress,
                               (unsigned)count,
                               binding->overlaps,
                               .mutex = PTHREAD_MUTEX_INITIALIZER};
    segment_cache_begin(&pool->cache, tier_catalog(tier)->store);
    /* Areas of one kind lie together, so that a kind that is never used costs no memory. */
    for (size_t i = 0; i < count; i++) {
        pool->workers[i].blocks = memory + i * CHUNK_ROOM;
        pool->workers[i].expanded = memory + (count + i) * CHUNK_ROOM;
        pool->workers[i].delivery.memory =
            memory + 2 * count * CHUNK_ROOM + i * delivery_memory(binding);
    }
}

void read_pool_end(struct read_pool *pool) {
    for (unsigned i = 0; i < pool->worker_count; i++) {
        copier_free(&pool->workers[i].delivery.copier);
        chain_decoder_free(&pool->workers[i].decoder);
    }
    segment_cache_end(&pool->cache);
    pthread_mutex_destroy(&pool->mutex);
}

cairn_status read_pool_note_damage(struct read_pool *pool, cairn_status status,
                                   const cairn_error *error) {
    if (status != CAIRN_DAMAGED) return status;
    pthread_mutex_lock(&pool->mutex);
    if (pool->damage.status == CAIRN_OK) pool->damage = *error;
    pthread_mutex_unlock(&pool->mutex);
    return CAIRN_OK;
}

static const struct layout *layout_of(const struct read_pool *pool) {
    return &tier_index(pool->tier)->layout;
}

static cairn_status name_tensor(cairn_status status, const struct tensor *tensor,
                                cairn_error *error) {
    if (status == CAIRN_DAMAGED) error_prefix(error, "reading \"%s\": ", tensor->spec.name);
    return status;
}

cairn_status read_pool_find(struct read_pool *pool, const struct volume *volume, struct chunk chunk,
                            struct stored_chunk *stored, cairn_error *error) {
    const struct index *index = tier_index(pool->tier);
    uint32_t slot = shard_writer(&index->layout, chunk.tensor, chunk.shard, chunk.number);
    cairn_status status =
        segment_cache_find(&pool->cache, volume, index->table.bundles[slot].files[0], chunk,
                           pool->iteration, stored, error);
    if (status != CAIRN_OK || stored->metadata.size == chunk_bytes(&index->layout, chunk))
        return status;
    return fail(error, CAIRN_DAMAGED, "%s has a chunk of the wrong size", stored->segment->path);
}

/* Find a chunk that is about to be read. */
static cairn_status find_chunk(struct read_pool *pool, const struct volume *volume,
                               struct chunk chunk, struct arena *links, struct chain *chain,
                               cairn_error *error) {
    struct stored_chunk stored;
    cairn_status status = read_pool_find(pool, volume, chunk, &stored, error);
    if (status != CAIRN_OK) return status;
    status = chain_find(&pool->cache, volume, chunk, &stored, NULL, links, chain, error);
    if (status == CAIRN_OK) handle_count_read(tier_handle(pool->tier), chain_bytes(chain));
    return status;
}

/* Other ranks need the chunk too if they have replicas of the target, or the rest of the chunk. */
enum cache_policy read_pool_policy(const struct read_pool *pool, const struct piece *pieces,
                                   size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += pieces[i].size;
    bool is_shared =
        pieces->target->replicated || bytes < chunk_bytes(layout_of(pool), piece_chunk(pieces));
    return is_shared && tier_group(pool->tier)->size > 1 ? FILL_CACHE : BYPASS_CACHE;
}

/* Reading a cached chunk straight to where it is wanted saves a copy. Direct I/O cannot do that,
 * since it needs aligned memory. */
static bool can_read_in_place(const struct chain *chain) {
    return chain->whole.metadata.codec == CODEC_PLAIN &&
           sealed_is_cached(chain->whole.segment, chunk_extent(&chain->whole));
}

static cairn_status read_in_place(struct read_worker *worker, const struct chain *chain,
                                  uint8_t *place, cairn_error *error) {
    cairn_status status = chunk_read_in_place(&chain->whole, place, error);
    return status == CAIRN_OK ? chain_apply(chain, &worker->decoder, place, error) : status;
}

/* ---- For a peer ------------------------------------------------------------------------------ */

cairn_status read_pool_pack(struct read_pool *pool, unsigned worker,
                            const struct peer_request *request, uint8_t *packed, struct hash *hash,
                            cairn_error *error) {
    struct read_worker *own = &pool->workers[worker];
    struct chunk chunk = request->slice.chunk;
    size_t size = slice_bytes(&request->slice);
    bool is_whole = size == chunk_bytes(layout_of(pool), chunk);
    /* A peer often asks for several slices of one chunk. */
    if (is_whole || own->last_chunk.shard != chunk.shard ||
        own->last_chunk.number != chunk.number) {
        struct arena links = {0};
        struct chain chain;
        own->last_chunk = (struct chunk){0};
        cairn_status status = find_chunk(pool, request->volume, chunk, &links, &chain, error);
        bool in_place = status == CAIRN_OK && is_whole && can_read_in_place(&chain);
        if (status == CAIRN_OK) {
            *hash = chain_newest(&chain)->metadata.hash;
            status = in_place ? read_in_place(own, &chain, packed, error)
                              : chain_read(&chain, &own->decoder, request->policy, own->blocks,
                                           own->expanded, &own->last_content, error);
        }
        arena_free(&links);
        if (status != CAIRN_OK || in_place) return name_tensor(status, chunk.tensor, error);
        own->last_chunk = chunk;
    }
    slice_pack(&request->slice, own->last_content, packed);
    if (!is_whole) *hash = hash_bytes(packed, size);
    return CAIRN_OK;
}

/* ---- For this rank --------------------------------------------------------------------------- */

/* Record what became of a chunk's pieces. */
static cairn_status settle(struct read_pool *pool, const struct planned_chunk *chunk,
                           cairn_status status, cairn_error *error) {
    for (size_t i = 0; i < chunk->piece_count && status == CAIRN_OK; i++) {
        chunk->pieces[i].done = true;
        progress_add(pool->progress, chunk->pieces[i].size);
    }
    return read_pool_note_damage(pool, name_tensor(status, chunk->pieces->target->source, error),
                                 error);
}

static cairn_status deliver_chunk(const struct read_pool *pool, struct read_worker *worker,
                                  const struct planned_chunk *chunk, uint8_t *record,
                                  cairn_error *error) {
    const uint8_t *content = NULL;
    /* A device may still be copying the last expanded chunk. */
    cairn_status status = chunk->chain.whole.metadata.codec != CODEC_PLAIN
                              ? copier_wait(&worker->delivery.copier, error)
                              : CAIRN_OK;
    if (status == CAIRN_OK) {
        status = chain_decode(&chunk->chain, &worker->decoder, record, worker->expanded, &content,
                              error);
    }
    for (size_t i = 0; i < chunk->piece_count && status == CAIRN_OK; i++) {
        const struct piece *piece = &chunk->pieces[i];
        struct slice slice;
        (void)slice_of(layout_of(pool), piece_chunk(piece), piece->target->box, &slice);
        status = deliver_piece(&worker->delivery, piece, &slice, IN_CHUNK, content, error);
    }
    return status;
}

/* Deliver the chunks of a request whose blocks have been read. */
static cairn_status deliver_request(struct read_pool *pool, struct read_worker *worker,
                                    const struct read_request *request, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < request->chunk_count && status == CAIRN_OK; i++) {
        const struct planned_chunk *chunk = &request->chunks[i];
        uint8_t *record =
            worker->blocks + (chunk->chain.whole.record->offset - request->blocks.offset);
        status = settle(pool, chunk, deliver_chunk(pool, worker, chunk, record, error), error);
    }
    return status == CAIRN_OK ? copier_wait(&worker->delivery.copier, error) : status;
}

static cairn_status read_blocks(struct read_worker *worker, const struct read_request *request,
                                cairn_error *error) {
    return sealed_read_blocks(request->chunks->chain.whole.segment, request->blocks,
                              request->policy, worker->blocks, error);
}

static cairn_status read_alone(struct read_pool *pool, struct read_worker *worker,
                               const struct planned_chunk *chunk, cairn_error *error) {
    uint8_t *place = chunk->piece_count == 1 ? piece_place(layout_of(pool), chunk->pieces) : NULL;
    if (place != NULL && can_read_in_place(&chunk->chain)) {
        return settle(pool, chunk, read_in_place(worker, &chunk->chain, place, error), error);
    }
    struct read_request request = read_request_for(chunk);
    cairn_status status = read_blocks(worker, &request, error);
    return status == CAIRN_OK ? deliver_request(pool, worker, &request, error)
                              : settle(pool, chunk, status, error);
}

/* From the page cache, large chunks are better read one by one, each straight to its place. */
static bool is_worth_one_read(const struct read_request *request) {
    enum { LARGE_CHUNK = 16 << 10 };
    return request->chunk_count > 1 &&
           (request->blocks.size / request->chunk_count < LARGE_CHUNK ||
            !sealed_is_cached(request->chunks->chain.whole.segment, request->blocks));
}

struct batch {
    struct read_pool *pool;
    struct read_plan plan;
    const struct read_request *running; /* The first of the requests that workers are given. */
};

static cairn_status run_request(void *context, unsigned number, size_t index, cairn_error *error) {
    const struct batch *batch = context;
    struct read_pool *pool = batch->pool;
    struct read_worker *worker = &pool->workers[number];
    const struct read_request *request = &batch->running[index];
    if (is_worth_one_read(request)) {
        cairn_status status = read_blocks(worker, request, error);
        if (status == CAIRN_OK) return deliver_request(pool, worker, request, error);
        /* One unreadable block must not cost the other chunks of the request. */
        if (status != CAIRN_DAMAGED) return status;
    }
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < request->chunk_count && status == CAIRN_OK; i++) {
        status = read_alone(pool, worker, &request->chunks[i], error);
    }
    return status;
}

static bool is_same_chunk(const struct piece *a, const struct piece *b) {
    return a->shard == b->shard && a->number == b->number && a->site == b->site;
}

static cairn_status plan_batch(struct batch *batch, struct piece *pieces, size_t count,
                               cairn_error *error) {
    struct read_pool *pool = batch->pool;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && is_same_chunk(&pieces[first], &pieces[end])) end++;
        struct planned_chunk chunk = {.pieces = &pieces[first], .piece_count = end - first};
        chunk.policy = read_pool_policy(pool, chunk.pieces, chunk.piece_count);
        cairn_status status =
            find_chunk(pool, tier_volume(pool->tier, chunk.pieces->site), piece_chunk(chunk.pieces),
                       &batch->plan.links, &chunk.chain, error);
        if (status == CAIRN_OK) {
            put_bytes(&batch->plan.chunks, &chunk, sizeof chunk);
        } else if (settle(pool, &chunk, status, error) != CAIRN_OK) {
            return status;
        }
    }
    return read_plan_finish(&batch->plan, error);
}

/* Prefetch the deltas of the first requests, at least one, and return how many those are. */
static size_t prefetch_deltas(struct chain_prefetch *prefetch, const struct read_request *requests,
                              size_t count, unsigned threads) {
    size_t taken = 0;
    for (; taken < count && !chain_prefetch_is_full(prefetch); taken++) {
        for (size_t i = 0; i < requests[taken].chunk_count; i++)
            chain_prefetch_add(prefetch, &requests[taken].chunks[i].chain);
    }
    chain_prefetch_run(prefetch, threads);
    return taken;
}

static cairn_status run_batch(struct batch *batch, cairn_error *error) {
    struct read_pool *pool = batch->pool;
    const struct read_request *requests = buffer_items(&batch->plan.requests, struct read_request);
    size_t count = buffer_count(&batch->plan.requests, struct read_request);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        sealed_hint(requests[i].chunks->chain.whole.segment, HINT_WILL_READ, requests[i].blocks);
        bytes += requests[i].blocks.size;
    }
    struct work work = {.threads = 1, batch, .run = run_request};
    if (!pool->one_thread && bytes > CHUNK_ROOM) {
        work.threads = tier_options(pool->tier)->threads;
        work.workers = work_io_workers(work.threads, bytes);
    }
    cairn_status status = CAIRN_OK;
    for (size_t first = 0; first < count && status == CAIRN_OK; first += work.count) {
        struct chain_prefetch prefetch = {0};
        batch->running = requests + first;
        work.count = prefetch_deltas(&prefetch, batch->running, count - first, work.threads);
        status = work_run(&work, error);
        chain_prefetch_clear(&prefetch);
    }
    return status;
}

/* How many of the pieces, at least one, are in the first batch. */
static size_t batch_length(const struct read_pool *pool, const struct piece *pieces, size_t count) {
    const struct bundle *bundles = tier_index(pool->tier)->table.bundles;
    size_t length = 0;
    for (size_t segments = 0; length < count && segments < SEGMENTS_IN_BATCH;) {
        uint32_t slot = pieces[length].slot;
        segments += bundles[slot].count;
        while (length < count && pieces[length].slot == slot) length++;
    }
    return length;
}

cairn_status read_pool_run(struct read_pool *pool, struct piece *pieces, size_t count,
                           cairn_error *error) {
    cairn_status status = CAIRN_OK;
    pool->cache.few_reads = count <= FEW_PIECES;
    for (size_t first = 0, end = 0; first < count && status == CAIRN_OK; first = end) {
        end += batch_length(pool, pieces + first, count - first);
        struct batch batch = {.pool = pool};
        status = plan_batch(&batch, pieces + first, end - first, error);
        if (status == CAIRN_OK) status = run_batch(&batch, error);
        read_plan_free(&batch.plan);
        segment_cache_trim(&pool->cache);
    }
    return status;
}
