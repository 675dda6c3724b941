#include "load/read_pool.h"

#include "base/numbers.h"
#include "kernels/cast.h"

/* A chunk of 8-bit floats, converted to 64-bit ones. */
enum { CONVERTED_ROOM = 8 * CHUNK_ROOM };

/* How many slots' segments may be open at once. */
enum { SLOTS_IN_BATCH = 16 };

enum { FEW_PIECES = 8 };

static size_t worker_memory(bool casts) {
    return 2 * CHUNK_ROOM + (casts ? CONVERTED_ROOM : 0);
}

size_t reading_memory(const cairn_store *store, bool casts) {
    return store->options.threads * worker_memory(casts);
}

void reading_begin(struct reading *reading, cairn_store *store, uint64_t iteration, bool casts,
                   uint8_t *memory, struct progress *progress) {
    *reading = (struct reading){store, iteration, progress, .mutex = PTHREAD_MUTEX_INITIALIZER};
    shelf_begin(&reading->shelf, store->catalog.store);
    for (unsigned i = 0; i < store->options.threads; i++, memory += worker_memory(casts)) {
        reading->workers[i].chunk = memory;
        reading->workers[i].spare = memory + CHUNK_ROOM;
        reading->workers[i].converted = memory + 2 * CHUNK_ROOM;
    }
}

cairn_status reading_end(struct reading *reading, cairn_status status, cairn_error *error) {
    for (unsigned i = 0; i < reading->store->options.threads; i++) {
        if (status == CAIRN_OK) status = lane_wait(&reading->workers[i].lane, error);
        lane_free(&reading->workers[i].lane);
        chunk_reader_free(&reading->workers[i].reader);
    }
    shelf_end(&reading->shelf);
    pthread_mutex_destroy(&reading->mutex);
    return status;
}

cairn_status reading_excuse(struct reading *reading, cairn_status status,
                            const cairn_error *error) {
    if (status != CAIRN_DAMAGED) return status;
    pthread_mutex_lock(&reading->mutex);
    if (reading->damage.status == CAIRN_OK) reading->damage = *error;
    pthread_mutex_unlock(&reading->mutex);
    return CAIRN_OK;
}

static cairn_status read_chunk(struct reading *reading, struct reading_worker *worker,
                               const char *directory, struct chunk chunk, uint8_t *to,
                               struct hash *hash, cairn_error *error) {
    const struct index *index = &reading->store->index;
    uint32_t slot = shard_writer(&index->layout, chunk.tensor, chunk.shard, chunk.number);
    struct stored_chunk stored;
    cairn_status status =
        shelf_find(&reading->shelf, directory, index->table.bundles[slot].files[0], chunk,
                   reading->iteration, &stored, error);
    if (status == CAIRN_OK && stored.facts.size != chunk_bytes(&index->layout, chunk)) {
        status =
            fail(error, CAIRN_DAMAGED, "%s has a chunk of the wrong size", stored.segment->path);
    }
    if (status == CAIRN_OK) {
        reading->store->common->bytes_read += stored.record->size;
        *hash = stored.facts.hash;
        status = chunk_read(&stored, &worker->reader, to, error);
    }
    if (status == CAIRN_DAMAGED) error_prefix(error, "reading \"%s\": ", chunk.tensor->form.name);
    return status;
}

/* Into worker->chunk, unless it is there: several boxes often cut one chunk. */
static cairn_status hold_chunk(struct reading *reading, struct reading_worker *worker,
                               const char *directory, struct chunk chunk, cairn_error *error) {
    if (worker->held.shard == chunk.shard && worker->held.number == chunk.number) return CAIRN_OK;
    uint8_t *to = worker->spare;
    struct hash hash;
    cairn_status status = read_chunk(reading, worker, directory, chunk, to, &hash, error);
    if (status != CAIRN_OK) return status;
    worker->spare = worker->chunk;
    worker->chunk = to;
    worker->held = chunk;
    return CAIRN_OK;
}

static bool is_whole_chunk(const struct reading *reading, const struct cut *cut) {
    return cut_bytes(cut) == chunk_bytes(&reading->store->index.layout, cut->chunk);
}

cairn_status reading_pack(struct reading *reading, unsigned worker, const char *directory,
                          const struct cut *cut, uint8_t *packed, struct hash *hash,
                          cairn_error *error) {
    struct reading_worker *own = &reading->workers[worker];
    if (is_whole_chunk(reading, cut)) {
        return read_chunk(reading, own, directory, cut->chunk, packed, hash, error);
    }
    cairn_status status = hold_chunk(reading, own, directory, cut->chunk, error);
    if (status != CAIRN_OK) return status;
    cut_pack(cut, own->chunk, packed);
    *hash = hash_bytes(packed, cut_bytes(cut));
    return CAIRN_OK;
}

/* Into worker->converted, packed. */
static void convert(struct reading_worker *worker, cairn_dtype to, const struct cut *cut,
                    enum cut_form form, const uint8_t *bytes) {
    cairn_dtype from = cut->chunk.tensor->form.dtype;
    uint8_t *out = worker->converted;
    for (uint64_t at = cut->first; at < cut->end;) {
        struct block block = cut_block(cut, form, from, &at);
        size_t count = block.width * 8 / cairn_dtype_bits(from);
        for (uint64_t row = 0; row < block.rows; row++, out += count * cairn_dtype_bits(to) / 8) {
            cast_floats(to, out, from, bytes + block.stored + row * block.stored_pitch, count);
        }
    }
}

static cairn_status compare_block(struct reading_worker *worker, const struct want *want,
                                  const uint8_t *bytes, struct block block, cairn_error *error) {
    for (uint64_t row = 0; row < block.rows; row++) {
        for (uint64_t done = 0; done < block.width; done += CHUNK_ROOM) {
            size_t size = min_u64(CHUNK_ROOM, block.width - done);
            uint64_t offset = block.wanted + row * block.wanted_pitch + done;
            cairn_status status =
                lane_read(&worker->lane, &want->location, offset, worker->spare, size, error);
            if (status == CAIRN_OK) status = lane_wait(&worker->lane, error);
            if (status != CAIRN_OK) return status;
            if (memcmp(worker->spare, bytes + block.stored + row * block.stored_pitch + done,
                       size) == 0)
                continue;
            return fail(error, CAIRN_MISMATCH,
                        "\"%s\" shares its memory with another tensor, but the two were saved with "
                        "different values; untie them, or load only one",
                        want->entry->form.name);
        }
    }
    return CAIRN_OK;
}

cairn_status reading_deliver(struct reading_worker *worker, const struct piece *piece,
                             const struct cut *cut, enum cut_form form, const uint8_t *bytes,
                             cairn_error *error) {
    const struct want *want = piece->want;
    cairn_dtype dtype = want->entry->form.dtype;
    /* The last copy had the time of one read to finish, and frees the spare buffer for the next. */
    cairn_status status = lane_wait(&worker->lane, error);
    if (status == CAIRN_OK && dtype != cut->chunk.tensor->form.dtype) {
        convert(worker, dtype, cut, form, bytes);
        bytes = worker->converted;
        form = PACKED;
    }
    for (uint64_t at = cut->first; at < cut->end && status == CAIRN_OK;) {
        struct block block = cut_block(cut, form, dtype, &at);
        status = piece->compares ? compare_block(worker, want, bytes, block, error)
                                 : lane_write(&worker->lane, bytes, &want->location, block, error);
    }
    return status;
}

/* Where the chunk can be read to with no copy, or NULL. */
static uint8_t *place_in_want(const struct reading *reading, const struct want *want,
                              const struct cut *cut) {
    cairn_dtype dtype = want->entry->form.dtype;
    if (want->compared || dtype != want->source->form.dtype || !is_whole_chunk(reading, cut))
        return NULL;
    uint64_t at = cut->first;
    struct block block = cut_block(cut, PACKED, dtype, &at);
    return block.width == cut_bytes(cut) ? location_in_host(&want->location, block.wanted) : NULL;
}

struct batch {
    struct reading *reading;
    struct piece *pieces;
};

static cairn_status read_piece(void *context, unsigned number, size_t index, cairn_error *error) {
    const struct batch *batch = context;
    struct reading *reading = batch->reading;
    struct reading_worker *worker = &reading->workers[number];
    struct piece *piece = &batch->pieces[index];
    const char *directory = site_path_here(reading->store, piece->site);
    struct cut cut;
    (void)cut_of(&reading->store->index.layout, piece_chunk(piece), piece->want->box, &cut);

    struct hash hash;
    uint8_t *place = place_in_want(reading, piece->want, &cut);
    cairn_status status =
        place != NULL ? read_chunk(reading, worker, directory, cut.chunk, place, &hash, error)
                      : hold_chunk(reading, worker, directory, cut.chunk, error);
    if (status == CAIRN_OK && place == NULL) {
        status = reading_deliver(worker, piece, &cut, IN_CHUNK, worker->chunk, error);
    }
    piece->done = status == CAIRN_OK;
    if (piece->done) progress_add(reading->progress, piece->size);
    return reading_excuse(reading, status, error);
}

cairn_status reading_run(struct reading *reading, struct piece *pieces, size_t count,
                         cairn_error *error) {
    cairn_status status = CAIRN_OK;
    reading->shelf.few_reads = count <= FEW_PIECES;
    for (size_t first = 0, end = 0; first < count && status == CAIRN_OK; first = end) {
        uint64_t bytes = 0;
        for (; end < count && pieces[end].slot - pieces[first].slot < SLOTS_IN_BATCH; end++) {
            bytes += pieces[end].size;
        }
        struct batch batch = {reading, pieces + first};
        bool one_thread = reading->one_thread || bytes <= CHUNK_SIZE;
        unsigned threads = one_thread ? 1 : reading->store->options.threads;
        struct work work = {end - first, threads, &batch, .run = read_piece};
        status = work_run(&work, error);
        shelf_trim(&reading->shelf);
    }
    return status;
}
