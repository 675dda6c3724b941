#include "format/segment_cache.h"

#include <stdlib.h>

enum { MOST_DESCRIPTORS = 64 };

/* A failure is kept too, so that a damaged file is not checked again for each of its chunks. */
struct shelved {
    struct sealed file;
    cairn_status status;
    cairn_error error;
};

void shelf_begin(struct shelf *shelf, struct hash store) {
    *shelf = (struct shelf){.store = store, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

static const struct shelved *find_or_open(struct shelf *shelf, const char *directory,
                                          struct file_id file) {
    uint64_t key[] = {(uintptr_t)directory, file.id, file.slot, file.kind};
    size_t index = map_get(&shelf->index, key, sizeof key);
    if (index != MAP_ABSENT) return buffer_items(&shelf->segments, struct shelved *)[index];

    index = buffer_count(&shelf->segments, struct shelved *);
    struct shelved *shelved = malloc(sizeof *shelved);
    if (shelved != NULL) put_bytes(&shelf->segments, &shelved, sizeof(struct shelved *));
    if (shelved == NULL || shelf->segments.failed) {
        free(shelved);
        return NULL;
    }
    struct label label = {shelf->store, file};
    shelved->status =
        sealed_open(&shelved->file, path_of(directory, file).text, label, &shelved->error);
    if (shelved->status == CAIRN_NOT_FOUND) shelved->status = shelved->error.status = CAIRN_DAMAGED;
    if (shelved->status == CAIRN_OK && shelf->few_reads) sealed_stop_readahead(&shelved->file);
    if (index >= MOST_DESCRIPTORS) sealed_close_descriptor(&shelved->file);
    return map_put(&shelf->index, key, sizeof key, index) ? shelved : NULL;
}

static cairn_status find_record(struct shelf *shelf, const char *directory, struct file_id file,
                                const struct key *key, struct stored_chunk *stored,
                                cairn_error *error) {
    pthread_mutex_lock(&shelf->mutex);
    const struct shelved *shelved = find_or_open(shelf, directory, file);
    pthread_mutex_unlock(&shelf->mutex);
    if (shelved == NULL) return fail_memory(error);
    if (shelved->status != CAIRN_OK) {
        *error = shelved->error;
        return error_status(error);
    }
    stored->segment = &shelved->file;
    stored->record = sealed_find(&shelved->file, key);
    if (stored->record != NULL) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%s lacks a chunk of \"%s\"", shelved->file.path,
                (const char *)key->bytes + 1);
}

cairn_status shelf_find(struct shelf *shelf, const char *directory, struct file_id segment,
                        struct chunk chunk, uint64_t iteration, struct stored_chunk *stored,
                        cairn_error *error) {
    struct key key;
    chunk_key(&key, RECORD_FACTS, chunk, iteration);
    cairn_status status = find_record(shelf, directory, segment, &key, stored, error);
    if (status != CAIRN_OK) return status;
    if (!facts_decode(&stored->facts, stored->record->data, stored->record->size)) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: a checksum is malformed",
                    stored->segment->path);
    }
    chunk_key(&key, RECORD_CHUNK, chunk, stored->facts.iteration);
    return find_record(shelf, directory, stored->facts.home, &key, stored, error);
}

static void close_all(struct shelf *shelf) {
    for (size_t i = 0; i < buffer_count(&shelf->segments, struct shelved *); i++) {
        struct shelved *shelved = buffer_items(&shelf->segments, struct shelved *)[i];
        sealed_close(&shelved->file);
        free(shelved);
    }
    buffer_free(&shelf->segments);
    map_free(&shelf->index);
}

void shelf_trim(struct shelf *shelf) {
    if (shelf->index.count > MOST_DESCRIPTORS / 2) close_all(shelf);
}

void shelf_end(struct shelf *shelf) {
    close_all(shelf);
    pthread_mutex_destroy(&shelf->mutex);
}
