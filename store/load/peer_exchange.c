#include "load/peer_exchange.h"

#include <stdlib.h>

enum { HEADER_BYTES = 17, MOST_IN_BLOCK = 4096 };

/* Where a piece is in a block. Only the server uses `request`: the client has its `pieces`. */
struct item {
    size_t offset;
    struct reader request;
};

struct exchange {
    struct read_pool *pool;
    const struct layout *layout;
    struct gathered requests;
    struct piece *pieces; /* Still to come. */
    size_t count;
    size_t expected; /* How many of them the next block holds. */
    struct item *items;
    uint8_t *block;
    cairn_status status;
    cairn_error error;
};

/* Both ends divide the pieces into blocks by this rule. */
static bool fits(size_t used, size_t count, size_t size) {
    return count < MOST_IN_BLOCK && used + HEADER_BYTES + size <= PEER_BLOCK;
}

static void put_request(struct buffer *buffer, const struct exchange *exchange,
                        const struct piece *piece) {
    const struct layout *layout = exchange->layout;
    const struct tensor *tensor = piece->target->source;
    put_u32(buffer, piece->site);
    put_u8(buffer, read_pool_policy(exchange->pool, piece, 1) == FILL_CACHE);
    put_u32(buffer, (uint32_t)(tensor - layout->tensors));
    put_u32(buffer, (uint32_t)(piece->shard - tensor->shards));
    put_u64(buffer, piece->number);
    put_u64s(buffer, piece->target->box.offset, (size_t)tensor->spec.ndim);
    put_u64s(buffer, piece->target->box.extent, (size_t)tensor->spec.ndim);
}

/* False if the request makes no sense. */
static bool get_request(struct reader *reader, const struct exchange *exchange,
                        struct peer_request *request) {
    const struct layout *layout = exchange->layout;
    request->volume = tier_volume(exchange->pool->tier, get_u32(reader));
    request->policy = get_bool(reader) ? FILL_CACHE : BYPASS_CACHE;
    size_t tensor = get_u32(reader);
    size_t shard = get_u32(reader);
    if (tensor >= layout->count || shard >= layout->tensors[tensor].shard_count) return false;
    struct chunk chunk = {&layout->tensors[tensor], &layout->tensors[tensor].shards[shard],
                          get_u64(reader)};
    uint64_t corners[2 * CAIRN_MAX_AXES];
    const struct tensor_spec *spec = &chunk.tensor->spec;
    get_u64s(reader, corners, 2 * (size_t)spec->ndim);
    struct box box = {corners, corners + spec->ndim};
    const uint64_t *shape =
        spec_has_free_shape(spec) ? shard_box(chunk.tensor, chunk.shard).extent : spec->shape;
    bool is_valid = !reader->failed && box_is_inside(spec->ndim, box, shape) &&
                    chunk.number < shard_chunks(layout, chunk.tensor, chunk.shard);
    return is_valid && request->volume != NULL && slice_of(layout, chunk, box, &request->slice);
}

static cairn_status check_requests(const struct exchange *exchange, cairn_error *error) {
    for (int rank = 0; rank < tier_group(exchange->pool->tier)->size; rank++) {
        for (struct reader reader = exchange->requests.of[rank]; reader_has_more(&reader);) {
            struct peer_request request;
            if (get_request(&reader, exchange, &request)) continue;
            return fail(error, CAIRN_DISCONNECTED, "rank %d sent a malformed request", rank);
        }
    }
    return CAIRN_OK;
}

static void run_items(struct exchange *exchange, size_t count, bool in_parallel,
                      cairn_status (*run)(void *, unsigned, size_t, cairn_error *)) {
    if (exchange->status != CAIRN_OK) return;
    struct work work = {count, 1, exchange, .run = run};
    if (in_parallel) {
        work.threads = tier_options(exchange->pool->tier)->threads;
        work.workers = exchange->pool->worker_count;
    }
    exchange->status = work_run(&work, &exchange->error);
}

static cairn_status serve_piece(void *context, unsigned worker, size_t index, cairn_error *error) {
    struct exchange *exchange = context;
    struct item item = exchange->items[index];
    struct peer_request request;
    struct hash hash;
    (void)get_request(&item.request, exchange, &request);
    uint8_t *at = exchange->block + item.offset;
    cairn_status status =
        read_pool_pack(exchange->pool, worker, &request, at + HEADER_BYTES, &hash, error);
    if (status == CAIRN_OK) {
        struct buffer header = {.data = at, .capacity = HEADER_BYTES};
        put_u8(&header, true);
        put_hash(&header, hash);
    }
    return read_pool_note_damage(exchange->pool, status, error);
}

static size_t fill(void *context, int peer, uint8_t *block) {
    struct exchange *exchange = context;
    struct reader *requests = &exchange->requests.of[peer];
    size_t used = 0;
    size_t count = 0;
    while (reader_has_more(requests)) {
        struct reader rest = *requests;
        struct peer_request request;
        if (!get_request(&rest, exchange, &request)) break;
        size_t size = slice_bytes(&request.slice);
        if (!fits(used, count, size)) break;
        exchange->items[count++] = (struct item){used, *requests};
        block[used] = false;
        used += HEADER_BYTES + size;
        *requests = rest;
    }
    exchange->block = block;
    if (count > 0) run_items(exchange, count, used > CHUNK_ROOM, serve_piece);
    segment_cache_trim(&exchange->pool->cache);
    return used;
}

static size_t expect(void *context, int peer) {
    struct exchange *exchange = context;
    const struct group *group = tier_group(exchange->pool->tier);
    int turn = relay_turn(group, peer, group->rank);
    size_t used = 0;
    size_t count = 0;
    for (; count < exchange->count; count++) {
        const struct piece *piece = &exchange->pieces[count];
        if (piece->turn != turn || !fits(used, count, piece->size)) break;
        exchange->items[count].offset = used;
        used += HEADER_BYTES + piece->size;
    }
    exchange->expected = count;
    return used;
}

static cairn_status receive_piece(void *context, unsigned number, size_t index,
                                  cairn_error *error) {
    struct exchange *exchange = context;
    struct delivery *delivery = &exchange->pool->workers[number].delivery;
    struct piece *piece = &exchange->pieces[index];
    const uint8_t *bytes = exchange->block + exchange->items[index].offset + HEADER_BYTES;
    struct reader header = reader_of(bytes - HEADER_BYTES, HEADER_BYTES);
    uint8_t was_read = get_u8(&header);
    if (was_read != true || !hash_equal(get_hash(&header), hash_bytes(bytes, piece->size))) {
        /* A server that could not read it says why itself. */
        if (was_read == false) return CAIRN_OK;
        error_set(error, CAIRN_DAMAGED, "a piece of \"%s\" was damaged on its way here",
                  piece->target->source->spec.name);
        return read_pool_note_damage(exchange->pool, CAIRN_DAMAGED, error);
    }
    struct slice slice;
    (void)slice_of(exchange->layout, piece_chunk(piece), piece->target->box, &slice);
    cairn_status status = deliver_piece(delivery, piece, &slice, PACKED, bytes, error);
    if (status == CAIRN_OK) status = copier_wait(&delivery->copier, error);
    piece->done = status == CAIRN_OK;
    if (piece->done) progress_add(exchange->pool->progress, piece->size);
    return status;
}

static void drain(void *context, const uint8_t *block, size_t size) {
    struct exchange *exchange = context;
    exchange->block = (uint8_t *)block;
    run_items(exchange, exchange->expected, size > CHUNK_ROOM && !exchange->pool->one_thread,
              receive_piece);
    exchange->pieces += exchange->expected;
    exchange->count -= exchange->expected;
}

static cairn_status exchange_requests(struct exchange *exchange, cairn_error *error) {
    struct tier *tier = exchange->pool->tier;
    size_t ranks = (size_t)tier_group(tier)->size;
    struct buffer *outgoing = calloc(ranks, sizeof *outgoing);
    exchange->items = calloc(MOST_IN_BLOCK, sizeof *exchange->items);
    cairn_status status =
        outgoing != NULL && exchange->items != NULL ? CAIRN_OK : fail_memory(error);
    for (size_t i = 0; i < exchange->count && status == CAIRN_OK; i++) {
        const struct piece *piece = &exchange->pieces[i];
        put_request(&outgoing[tier_site(tier, piece->site)->leader], exchange, piece);
    }
    status = keep_failure(
        status, group_all_to_all(tier_group(tier), status, outgoing, &exchange->requests, error));
    for (size_t rank = 0; outgoing != NULL && rank < ranks; rank++) buffer_free(&outgoing[rank]);
    free(outgoing);
    if (status != CAIRN_OK) return status;
    return group_vote(tier_group(tier), check_requests(exchange, error), error);
}

cairn_status exchange_pieces(struct read_pool *pool, struct piece *pieces, size_t count,
                             uint8_t *blocks, cairn_error *error) {
    struct exchange exchange = {pool, &tier_index(pool->tier)->layout, .pieces = pieces,
                                .count = count};

    struct relay relay = {&exchange, blocks, blocks + PEER_BLOCK, fill, expect, drain};
    cairn_status status = exchange_requests(&exchange, error);
    if (status == CAIRN_OK) status = group_relay(tier_group(pool->tier), &relay, error);
    if (status == CAIRN_OK && exchange.status != CAIRN_OK) {
        status = exchange.status;
        *error = exchange.error;
    }
    gathered_free(&exchange.requests);
    free(exchange.items);
    return status;
}
