#include "format/segment_cache.h"

#include <stdlib.h>

/* One slot's chains of deltas can pass through 70 segments. */
enum { MOST_DESCRIPTORS = 128, WORTH_CLOSING = 32 };

/* A failure is kept too, so that a damaged file is not checked again for each of its chunks. */
struct cached_segment {
    struct sealed_file file;
    cairn_status status;
    cairn_error error;
};

void segment_cache_begin(struct segment_cache *cache, struct hash store) {
    *cache = (struct segment_cache){.store = store, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

static const struct cached_segment *find_or_open(struct segment_cache *cache,
                                                 const struct volume *volume, struct file_id file) {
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
    struct file_label label = {cache->store, file};
    cached->status = sealed_open(&cached->file, volume, label, &cached->error);
    if (cached->status == CAIRN_NOT_FOUND) cached->status = cached->error.status = CAIRN_DAMAGED;
    if (cached->status == CAIRN_OK && cache->few_reads)
        sealed_hint(&cached->file, HINT_RANDOM, (struct extent){0});
    if (index >= MOST_DESCRIPTORS) sealed_release_source(&cached->file);
    return map_put(&cache->index, key, sizeof key, index) ? cached : NULL;
}

static cairn_status find_record(struct segment_cache *cache, const struct volume *volume,
                                struct file_id file, const struct key *key,
                                struct stored_chunk *stored, cairn_error *error) {
    pthread_mutex_lock(&cache->mutex);
    const struct cached_segment *cached = find_or_open(cache, volume, file);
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
