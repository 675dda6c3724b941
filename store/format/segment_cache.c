#include "format/segment_cache.h"

#include <stdlib.h>

#include "base/host.h"
#include "base/numbers.h"
#include "base/workers.h"

/* One slot's chains of deltas can pass through 70 segments. */
enum { MOST_DESCRIPTORS = 128, WORTH_CLOSING = 32 };

/* A failure is kept too, so that a damaged file is not checked again for each of its chunks. */
struct cached_segment {
    bool tried; /* To open it. */
    struct sealed_file file;
    cairn_status status;
    cairn_error error;
};

void segment_cache_begin(struct segment_cache *cache, struct hash store) {
    *cache = (struct segment_cache){.store = store, .mutex = PTHREAD_MUTEX_INITIALIZER};
    /* A segment may take two descriptors, and most of them are the trainer's. */
    cache->most_descriptors = min_u64(process_descriptor_limit() / 8, MOST_DESCRIPTORS);
}

/* NULL when out of memory. A new entry has not been opened yet. */
static struct cached_segment *find_entry(struct segment_cache *cache, const struct volume *volume,
                                         struct file_id file) {
    uint64_t key[] = {(uintptr_t)volume, file.id, file.slot, file.kind};
    size_t index = map_get(&cache->index, key, sizeof key);
    if (index != MAP_ABSENT) return buffer_items(&cache->segments, struct cached_segment *)[index];

    index = buffer_count(&cache->segments, struct cached_segment *);
    struct cached_segment *cached = malloc(sizeof *cached);
    if (cached != NULL) put_bytes(&cache->segments, &cached, sizeof(struct cached_segment *));
    if (cached == NULL || cache->segments.failed) {
        free(cached);
        return NULL;
    }
    *cached = (struct cached_segment){.file = {.volume = volume, .id = file}};
    return map_put(&cache->index, key, sizeof key, index) ? cached : NULL;
}

static void open_entry(const struct segment_cache *cache, struct cached_segment *cached) {
    struct file_label label = {cache->store, cached->file.id};
    cached->tried = true;
    cached->status = sealed_open(&cached->file, cached->file.volume, label, &cached->error);
    if (cached->status == CAIRN_NOT_FOUND) cached->status = cached->error.status = CAIRN_DAMAGED;
    if (cached->status == CAIRN_OK && cache->few_reads)
        sealed_hint(&cached->file, HINT_RANDOM, (struct extent){0});
    if (cache->index.count > cache->most_descriptors) sealed_release_source(&cached->file);
}

static cairn_status open_unless_tried(void *context, unsigned worker, size_t index,
                                      cairn_error *error) {
    (void)worker;
    (void)error;
    const struct segment_cache *cache = context;
    struct cached_segment *cached = buffer_items(&cache->segments, struct cached_segment *)[index];
    if (!cached->tried) open_entry(cache, cached);
    return CAIRN_OK;
}

void segment_cache_open_all(struct segment_cache *cache, const struct volume *volume,
                            const struct file_id *files, size_t count) {
    enum { WORTH_THREADS = 4, THREADS = 8 };
    size_t before = cache->index.count;
    for (size_t i = 0; i < count && cache->index.count < cache->most_descriptors; i++)
        (void)find_entry(cache, volume, files[i]);
    if (cache->index.count < before + WORTH_THREADS) return;
    struct work work = {buffer_count(&cache->segments, struct cached_segment *), THREADS, cache,
                        .run = open_unless_tried};
    cairn_error ignored;
    (void)work_run(&work, &ignored);
}

static cairn_status find_record(struct segment_cache *cache, const struct volume *volume,
                                struct file_id file, const struct key *key,
                                struct stored_chunk *stored, cairn_error *error) {
    pthread_mutex_lock(&cache->mutex);
    struct cached_segment *cached = find_entry(cache, volume, file);
    if (cached != NULL && !cached->tried) open_entry(cache, cached);
    pthread_mutex_unlock(&cache->mutex);
    if (cached == NULL) return fail_memory(error);
    if (cached->status != CAIRN_OK) {
        *error = cached->error;
        return error_status(error);
    }
    stored->segment = &cached->file;
    stored->record = sealed_find(&cached->file, key);
    if (stored->record != NULL) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%s lacks a chunk of \"%s\"", cached->file.path,
                (const char *)key->bytes + 1);
}

cairn_status segment_cache_find(struct segment_cache *cache, const struct volume *volume,
                                struct file_id segment, struct chunk chunk, uint64_t iteration,
                                struct stored_chunk *stored, cairn_error *error) {
    struct key key;
    chunk_key(&key, RECORD_METADATA, chunk, iteration);
    cairn_status status = find_record(cache, volume, segment, &key, stored, error);
    if (status != CAIRN_OK) return status;
    if (!chunk_metadata_decode(&stored->metadata, stored->record->data, stored->record->size)) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: a checksum is malformed",
                    stored->segment->path);
    }
    chunk_key(&key, RECORD_CHUNK, chunk, stored->metadata.iteration);
    return find_record(cache, volume, stored->metadata.home, &key, stored, error);
}

static void close_all(struct segment_cache *cache) {
    for (size_t i = 0; i < buffer_count(&cache->segments, struct cached_segment *); i++) {
        struct cached_segment *cached = buffer_items(&cache->segments, struct cached_segment *)[i];
        sealed_close(&cached->file);
        free(cached);
    }
    buffer_free(&cache->segments);
    map_free(&cache->index);
}

void segment_cache_trim(struct segment_cache *cache) {
    if (cache->index.count > WORTH_CLOSING) close_all(cache);
}

void segment_cache_end(struct segment_cache *cache) {
    close_all(cache);
    pthread_mutex_destroy(&cache->mutex);
}
