#include "load/read_pool.h"

#include "base/numbers.h"
#include "kernels/cast.h"
#include "kernels/codec.h"

/* A chunk of 8-bit floats, converted to 64-bit ones. */
enum { CONVERTED_ROOM = 8 * CHUNK_ROOM };

/* How many slots' segments may be open at once. */
enum { SLOTS_IN_BATCH = 16 };

enum { FEW_PIECES = 8 };

static size_t worker_memory(bool casts) {
    return 3 * CHUNK_ROOM + (casts ? CONVERTED_ROOM : 0);
}

size_t read_pool_memory(const struct tier *tier, bool casts) {
    return tier_options(tier)->threads * worker_memory(casts);
}

void read_pool_begin(struct read_pool *pool, struct tier *tier, uint64_t iteration, bool casts,
                     uint8_t *memory, struct progress *progress) {
    *pool = (struct read_pool){tier, iteration, progress, .mutex = PTHREAD_MUTEX_INITIALIZER};
    segment_cache_begin(&pool->cache, tier_catalog(tier)->store);
    for (unsigned i = 0; i < tier_options(tier)->threads; i++, memory += worker_memory(casts)) {
        pool->workers[i].chunk = memory;
        pool->workers[i].spare = memory + CHUNK_ROOM;
        pool->workers[i].blocks = memory + 2 * CHUNK_ROOM;
        pool->workers[i].converted = memory + 3 * CHUNK_ROOM;
    }
}

cairn_status read_pool_end(struct read_pool *pool, cairn_status status, cairn_error *error) {
    for (unsigned i = 0; i < tier_options(pool->tier)->threads; i++) {
        if (status == CAIRN_OK) status = copier_wait(&pool->workers[i].copier, error);
        copier_free(&pool->workers[i].copier);
        codec_free(pool->workers[i].codec);
    }
    segment_cache_end(&pool->cache);
    pthread_mutex_destroy(&pool->mutex);
    return status;
}

cairn_status read_pool_note_damage(struct read_pool *pool, cairn_status status,
                                   const cairn_error *error) {
    if (status != CAIRN_DAMAGED) return status;
    pthread_mutex_lock(&pool->mutex);
    if (pool->damage.status == CAIRN_OK) pool->damage = *error;
    pthread_mutex_unlock(&pool->mutex);
    return CAIRN_OK;
}

static cairn_status read_chunk(struct read_pool *pool, struct read_worker *worker,
                               const struct volume *volume, struct chunk chunk, uint8_t *to,
                               struct hash *hash, cairn_error *error) {
    const struct index *index = tier_index(pool->tier);
    uint32_t slot = shard_writer(&index->layout, chunk.tensor, chunk.shard, chunk.number);
    struct stored_chunk stored;
    cairn_status status =
        segment_cache_find(&pool->cache, volume, index->table.bundles[slot].files[0], chunk,
                           pool->iteration, &stored, error);
    if (status == CAIRN_OK && stored.metadata.size != chunk_bytes(&index->layout, chunk)) {
        status =
            fail(error, CAIRN_DAMAGED, "%s has a chunk of the wrong size", stored.segment->path);
    }
    if (status == CAIRN_OK) {
        handle_count_read(tier_handle(pool->tier), stored.record->size);
        *hash = stored.metadata.hash;
        const uint8_t *bytes = NULL;
        bool plain = stored.metadata.codec == CODEC_PLAIN;
        status = plain ? chunk_read_in_place(&stored, to, error)
                       : chunk_read_record(&stored, worker->blocks, &bytes, error);
        if (status == CAIRN_OK && !plain)
            status = chunk_decode(&stored, bytes, &worker->codec, to, &bytes, error);
    }
    if (status == CAIRN_DAMAGED) error_prefix(error, "reading \"%s\": ", chunk.tensor->spec.name);
    return status;
}

/* Into worker->chunk, unless it is there: several boxes often cut one chunk. */
static cairn_status hold_chunk(struct read_pool *pool, struct read_worker *worker,
                               const struct volume *volume, struct chunk chunk,
                               cairn_error *error) {
    if (worker->held.shard == chunk.shard && worker->held.number == chunk.number) return CAIRN_OK;
    uint8_t *to = worker->spare;
    struct hash hash;
    cairn_status status = read_chunk(pool, worker, volume, chunk, to, &hash, error);
    if (status != CAIRN_OK) return status;
    worker->spare = worker->chunk;
    worker->chunk = to;
    worker->held = chunk;
    return CAIRN_OK;
}

static bool is_whole_chunk(const struct read_pool *pool, const struct slice *slice) {
    return slice_bytes(slice) == chunk_bytes(&tier_index(pool->tier)->layout, slice->chunk);
}

cairn_status read_pool_pack(struct read_pool *pool, unsigned worker, const struct volume *volume,
                            const struct slice *slice, uint8_t *packed, struct hash *hash,
                            cairn_error *error) {
    struct read_worker *own = &pool->workers[worker];
    if (is_whole_chunk(pool, slice)) {
        return read_chunk(pool, own, volume, slice->chunk, packed, hash, error);
    }
    cairn_status status = hold_chunk(pool, own, volume, slice->chunk, error);
    if (status != CAIRN_OK) return status;
    slice_pack(slice, own->chunk, packed);
    *hash = hash_bytes(packed, slice_bytes(slice));
    return CAIRN_OK;
}

/* Into worker->converted, packed. */
static void convert(struct read_worker *worker, cairn_dtype to, const struct slice *slice,
                    enum slice_packing packing, const uint8_t *bytes) {
    cairn_dtype from = slice->chunk.tensor->spec.dtype;
    uint8_t *out = worker->converted;
    for (uint64_t at = slice->first; at < slice->end;) {
        struct block block = slice_block(slice, packing, from, &at);
        size_t count = block.width * 8 / cairn_dtype_bits(from);
        for (uint64_t row = 0; row < block.rows; row++, out += count * cairn_dtype_bits(to) / 8) {
            cast_floats(to, out, from, bytes + block.stored + row * block.stored_pitch, count);
        }
    }
}

static cairn_status compare_block(struct read_worker *worker, const struct target *target,
                                  const uint8_t *bytes, struct block block, cairn_error *error) {
    for (uint64_t row = 0; row < block.rows; row++) {
        for (uint64_t done = 0; done < block.width; done += CHUNK_ROOM) {
            size_t size = min_u64(CHUNK_ROOM, block.width - done);
            uint64_t offset = block.wanted + row * block.wanted_pitch + done;
            cairn_status status =
                copier_read(&worker->copier, &target->location, offset, worker->spare, size, error);
            if (status == CAIRN_OK) status = copier_wait(&worker->copier, error);
            if (status != CAIRN_OK) return status;
            if (memcmp(worker->spare, bytes + block.stored + row * block.stored_pitch + done,
                       size) == 0)
                continue;
            return fail(error, CAIRN_MISMATCH,
                        "\"%s\" shares its memory with another tensor, but the two were saved with "
                        "different values; untie them, or load only one",
                        target->entry->spec.name);
        }
    }
    return CAIRN_OK;
}

cairn_status read_worker_deliver(struct read_worker *worker, const struct piece *piece,
                                 const struct slice *slice, enum slice_packing packing,
                                 const uint8_t *bytes, cairn_error *error) {
    const struct target *target = piece->target;
    cairn_dtype dtype = target->entry->spec.dtype;
    /* The last copy had the time of one read to finish, and frees the spare buffer for the next. */
    cairn_status status = copier_wait(&worker->copier, error);
    if (status == CAIRN_OK && dtype != slice->chunk.tensor->spec.dtype) {
        convert(worker, dtype, slice, packing, bytes);
        bytes = worker->converted;
        packing = PACKED;
    }
    for (uint64_t at = slice->first; at < slice->end && status == CAIRN_OK;) {
        struct block block = slice_block(slice, packing, dtype, &at);
        status = piece->compares
                     ? compare_block(worker, target, bytes, block, error)
                     : copier_write(&worker->copier, bytes, &target->location, block, error);
    }
    return status;
}

/* Where the chunk can be read to with no copy, or NULL. */
static uint8_t *place_in_target(const struct read_pool *pool, const struct target *target,
                                const struct slice *slice) {
    cairn_dtype dtype = target->entry->spec.dtype;
    if (target->compared || dtype != target->source->spec.dtype || !is_whole_chunk(pool, slice))
        return NULL;
    uint64_t at = slice->first;
    struct block block = slice_block(slice, PACKED, dtype, &at);
    return block.width == slice_bytes(slice) ? location_in_host(&target->location, block.wanted)
                                             : NULL;
}

struct batch {
    struct read_pool *pool;
    struct piece *pieces;
};

static cairn_status read_piece(void *context, unsigned number, size_t index, cairn_error *error) {
    const struct batch *batch = context;
    struct read_pool *pool = batch->pool;
    struct read_worker *worker = &pool->workers[number];
    struct piece *piece = &batch->pieces[index];
    const struct volume *volume = tier_volume(pool->tier, piece->site);
    struct slice slice;
    (void)slice_of(&tier_index(pool->tier)->layout, piece_chunk(piece), piece->target->box, &slice);

    struct hash hash;
    uint8_t *place = place_in_target(pool, piece->target, &slice);
    cairn_status status = place != NULL
                              ? read_chunk(pool, worker, volume, slice.chunk, place, &hash, error)
                              : hold_chunk(pool, worker, volume, slice.chunk, error);
    if (status == CAIRN_OK && place == NULL) {
        status = read_worker_deliver(worker, piece, &slice, IN_CHUNK, worker->chunk, error);
    }
    piece->done = status == CAIRN_OK;
    if (piece->done) progress_add(pool->progress, piece->size);
    return read_pool_note_damage(pool, status, error);
}

cairn_status read_pool_run(struct read_pool *pool, struct piece *pieces, size_t count,
                           cairn_error *error) {
    cairn_status status = CAIRN_OK;
    pool->cache.few_reads = count <= FEW_PIECES;
    for (size_t first = 0, end = 0; first < count && status == CAIRN_OK; first = end) {
        uint64_t bytes = 0;
        for (; end < count && pieces[end].slot - pieces[first].slot < SLOTS_IN_BATCH; end++) {
            bytes += pieces[end].size;
        }
        struct batch batch = {pool, pieces + first};
        bool one_thread = pool->one_thread || bytes <= CHUNK_SIZE;
        unsigned threads = one_thread ? 1 : tier_options(pool->tier)->threads;
        struct work work = {end - first, threads, &batch, .run = read_piece};
        status = work_run(&work, error);
        segment_cache_trim(&pool->cache);
    }
    return status;
}
