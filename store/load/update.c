#include "load/update.h"

#include "base/digest.h"
#include "format/chain_prefetch.h"
#include "kernels/dtype.h"

/* Pieces are taken in batches of this many, which bounds the memory for their deltas. */
enum { BATCH = 256 };

/* A zero hash is an unknown one. */
struct item {
    struct piece piece;
    struct hash before; /* Of the piece's bytes in its target. */
    struct hash after;
    struct hash chunk;   /* Of the content of its chunk, in the version that is being loaded. */
    struct hash key;     /* To remember the chunk under. */
    struct chain deltas; /* That bring it up to date, during its batch; or empty. */
};

/* An entry of the handle's memory: bytes with this key came from a chunk with this hash. */
struct origin {
    struct hash key;
    struct hash chunk;
};

static bool is_known(struct hash hash) {
    return !hash_equal(hash, (struct hash){0});
}

static const struct layout *layout_of(const struct update *update) {
    return &tier_index(update->pool->tier)->layout;
}

static struct update_memory *memory_of(const struct update *update) {
    return handle_update_memory(tier_handle(update->pool->tier));
}

static bool is_cast(const struct piece *piece) {
    return piece->target->entry->spec.dtype != piece->target->source->spec.dtype;
}

/* Whether the piece's bytes in its target are those of its whole chunk. */
static bool is_whole_chunk(const struct update *update, const struct piece *piece) {
    return !is_cast(piece) && piece->size == chunk_bytes(layout_of(update), piece_chunk(piece));
}

static struct slice slice_for(const struct update *update, const struct piece *piece) {
    struct slice slice;
    (void)slice_of(layout_of(update), piece_chunk(piece), piece->target->box, &slice);
    return slice;
}

/* ---- What a target holds --------------------------------------------------------------------- */

/* Copy the bytes that a piece has in its target now, laid out as `packing` says. */
static cairn_status read_held(struct read_worker *worker, const struct piece *piece,
                              const struct slice *slice, enum slice_packing packing, uint8_t *room,
                              cairn_error *error) {
    const struct target *target = piece->target;
    cairn_status status = CAIRN_OK;
    for (uint64_t at = slice->first; at < slice->end && status == CAIRN_OK;) {
        struct block block = slice_block(slice, packing, target->entry->spec.dtype, &at);
        status = copier_read_block(&worker->delivery.copier, &target->location, room, block, error);
    }
    return status == CAIRN_OK ? copier_wait(&worker->delivery.copier, error) : status;
}

/* The hash is left unknown for a file that cannot be read, such as one that is still empty. */
static cairn_status hash_held(const struct update *update, struct read_worker *worker,
                              const struct piece *piece, struct hash *hash, cairn_error *error) {
    const struct target *target = piece->target;
    cairn_dtype dtype = target->entry->spec.dtype;
    struct slice slice = slice_for(update, piece);
    size_t size = (slice.end - slice.first) * cairn_dtype_bits(dtype) / 8;
    uint64_t at = slice.first;
    struct block first = slice_block(&slice, PACKED, dtype, &at);
    uint8_t *bytes = first.width == size ? location_in_host(&target->location, first.wanted) : NULL;
    if (bytes == NULL) {
        bytes = is_cast(piece) ? delivery_cast_room(&worker->delivery) : worker->blocks;
        cairn_status status = read_held(worker, piece, &slice, PACKED, bytes, error);
        if (status != CAIRN_OK) return target->location.memory == CAIRN_FILE ? CAIRN_OK : status;
    }
    *hash = hash_bytes(bytes, size);
    return CAIRN_OK;
}

/* The key covers all that decides which of a chunk's bytes go where, and as what. */
static struct hash origin_key(const struct piece *piece, struct hash bytes) {
    const struct target *target = piece->target;
    const struct tensor_spec *saved = &target->source->spec;
    size_t axes = (size_t)saved->ndim * sizeof(uint64_t);
    uint64_t numbers[] = {piece->number, saved->dtype, target->entry->spec.dtype};
    struct hash key = digest_text(bytes, target->entry->spec.name);
    key = hash_chain(key, numbers, sizeof numbers);
    key = hash_chain(key, piece->shard->corners, 2 * axes);
    return hash_chain(hash_chain(key, target->box.offset, axes), target->box.extent, axes);
}

static int compare_origins(const void *left, const void *right) {
    return memcmp(&((const struct origin *)left)->key, &((const struct origin *)right)->key,
                  sizeof(struct hash));
}

/* The hash of the chunk that these bytes of the piece came from, if that is known. */
static struct hash find_origin(const struct update *update, const struct piece *piece,
                               struct hash bytes) {
    if (!is_known(bytes) || is_whole_chunk(update, piece)) return bytes;
    const struct buffer *origins = &memory_of(update)->origins;
    struct origin wanted = {.key = origin_key(piece, bytes)};
    const struct origin *found =
        origins->size == 0 ? NULL
                           : bsearch(&wanted, origins->data, buffer_count(origins, struct origin),
                                     sizeof wanted, compare_origins);
    return found != NULL ? found->chunk : (struct hash){0};
}

/* ---- Before the full reads ------------------------------------------------------------------- */

struct batch {
    struct update *update;
    struct item *items;
    size_t count;
    struct arena links[MAX_WORKERS];
};

static cairn_status run_batch(struct batch *batch,
                              cairn_status (*run)(void *, unsigned, size_t, cairn_error *),
                              cairn_error *error) {
    const struct read_pool *pool = batch->update->pool;
    struct work work = {batch->count, 1, batch, .run = run};
    if (!pool->one_thread && pool->progress->total > CHUNK_ROOM) {
        work.threads = tier_options(pool->tier)->threads;
        work.workers = pool->worker_count;
    }
    return work_run(&work, error);
}

static void mark_done(const struct update *update, struct item *item) {
    item->piece.done = true;
    progress_add(update->pool->progress, item->piece.size);
}

/* Find what the piece holds, and what it lacks. */
static cairn_status examine(void *context, unsigned worker, size_t index, cairn_error *error) {
    struct batch *batch = context;
    struct read_pool *pool = batch->update->pool;
    struct item *item = &batch->items[index];
    const struct piece *piece = &item->piece;
    cairn_status status =
        hash_held(batch->update, &pool->workers[worker], piece, &item->before, error);
    const struct volume *volume = tier_volume(pool->tier, piece->site);
    struct stored_chunk newest;
    cairn_error ignored;
    if (status != CAIRN_OK || volume == NULL ||
        read_pool_find(pool, volume, piece_chunk(piece), &newest, &ignored) != CAIRN_OK) {
        return status;
    }
    item->chunk = newest.metadata.hash;
    struct hash held = find_origin(batch->update, piece, item->before);
    if (!is_known(held)) return CAIRN_OK;
    if (hash_equal(held, item->chunk)) {
        item->after = item->before;
        mark_done(batch->update, item);
        return CAIRN_OK;
    }
    /* A cast has lost the bits that deltas apply to. Where targets overlap, another piece may write
     * these bytes first. */
    struct chain chain;
    if (!is_cast(piece) && !pool->one_thread &&
        chain_find(&pool->cache, volume, piece_chunk(piece), &newest, &held, &batch->links[worker],
                   &chain, &ignored) == CAIRN_OK &&
        chain.whole.segment == NULL) {
        item->deltas = chain;
    }
    return CAIRN_OK;
}

/* The deltas are applied to a copy, so that a damaged one changes nothing. */
static cairn_status apply_deltas(void *context, unsigned number, size_t index, cairn_error *error) {
    struct batch *batch = context;
    const struct update *update = batch->update;
    struct read_worker *worker = &update->pool->workers[number];
    struct item *item = &batch->items[index];
    const struct piece *piece = &item->piece;
    if (item->deltas.count == 0) return CAIRN_OK;
    handle_count_read(tier_handle(update->pool->tier), chain_delta_bytes(&item->deltas));
    struct slice slice = slice_for(update, piece);
    uint8_t *content = worker->blocks;
    unsigned word = dtype_word_size(piece->target->entry->spec.dtype);
    cairn_status status = read_held(worker, piece, &slice, IN_CHUNK, content, error);
    if (status != CAIRN_OK) return status;
    status = is_whole_chunk(update, piece)
                 ? chain_apply(&item->deltas, &worker->decoder, content, error)
                 : chain_apply_to_part(&item->deltas, &worker->decoder, word, content, error);
    if (status != CAIRN_OK) return status == CAIRN_DAMAGED ? CAIRN_OK : status;
    status = deliver_piece(&worker->delivery, piece, &slice, IN_CHUNK, content, error);
    if (status == CAIRN_OK) status = copier_wait(&worker->delivery.copier, error);
    if (status == CAIRN_OK) mark_done(update, item);
    return status;
}

static cairn_status begin_batch(struct batch *batch, cairn_error *error) {
    struct read_pool *pool = batch->update->pool;
    struct chain_prefetch prefetch = {0};
    cairn_status status = run_batch(batch, examine, error);
    if (status == CAIRN_OK) {
        for (size_t i = 0; i < batch->count; i++)
            chain_prefetch_add(&prefetch, &batch->items[i].deltas);
        chain_prefetch_run(&prefetch, tier_options(pool->tier)->threads);
        status = run_batch(batch, apply_deltas, error);
    }
    chain_prefetch_clear(&prefetch);
    for (size_t i = 0; i < MAX_WORKERS; i++) arena_free(&batch->links[i]);
    segment_cache_trim(&pool->cache);
    return status;
}

cairn_status update_begin(struct update *update, struct buffer *pieces, cairn_error *error) {
    struct piece *list = buffer_items(pieces, struct piece);
    size_t kept = 0;
    for (size_t i = 0; i < buffer_count(pieces, struct piece); i++) {
        if (list[i].target->entry->spec.is_value) {
            list[kept++] = list[i];
        } else {
            put_bytes(&update->items, &(struct item){.piece = list[i]}, sizeof(struct item));
        }
    }
    cairn_status status = buffer_status(&update->items, error);
    struct item *items = buffer_items(&update->items, struct item);
    size_t count = buffer_count(&update->items, struct item);
    for (size_t first = 0; first < count && status == CAIRN_OK; first += BATCH) {
        struct batch batch = {update, items + first, .count = min_u64(BATCH, count - first)};
        status = begin_batch(&batch, error);
    }
    for (size_t i = 0; i < count; i++) {
        if (!items[i].piece.done) list[kept++] = items[i].piece;
    }
    pieces->size = kept * sizeof *list;
    return status;
}

/* ---- After them ------------------------------------------------------------------------------ */

static cairn_status finish_item(void *context, unsigned worker, size_t index, cairn_error *error) {
    struct batch *batch = context;
    const struct update *update = batch->update;
    struct item *item = &batch->items[index];
    bool is_whole = is_whole_chunk(update, &item->piece);
    if (is_whole) item->after = item->chunk;
    if (!is_known(item->after)) {
        cairn_status status =
            hash_held(update, &update->pool->workers[worker], &item->piece, &item->after, error);
        if (status != CAIRN_OK) return status;
    }
    if (!is_whole && is_known(item->after) && is_known(item->chunk))
        item->key = origin_key(&item->piece, item->after);
    return CAIRN_OK;
}

cairn_status update_finish(struct update *update, const struct binding *binding, bool *changed,
                           cairn_error *error) {
    struct batch all = {update, buffer_items(&update->items, struct item),
                        .count = buffer_count(&update->items, struct item)};
    cairn_status status = run_batch(&all, finish_item, error);
    if (status != CAIRN_OK) return status;
    struct buffer *origins = &memory_of(update)->origins;
    buffer_free(origins);
    for (const struct item *item = all.items; item < all.items + all.count; item++) {
        changed[item->piece.target - binding->targets] |=
            !is_known(item->before) || !hash_equal(item->before, item->after);
        struct origin origin = {item->key, item->chunk};
        if (is_known(item->key)) put_bytes(origins, &origin, sizeof origin);
    }
    /* What there was no memory to remember is only read again. */
    if (origins->failed) buffer_free(origins);
    sort(origins->data, buffer_count(origins, struct origin), sizeof(struct origin),
         compare_origins);
    return CAIRN_OK;
}

void update_free(struct update *update) {
    buffer_free(&update->items);
}
