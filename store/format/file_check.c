#include "format/file_check.h"

#include <stdlib.h>

#include "base/workers.h"
#include "format/segment.h"
#include "kernels/codec.h"

struct check_worker {
    struct codec *codec;
    uint8_t *rooms; /* One for a record's blocks, and one for its expanded content. */
};

struct checker {
    struct sealed_file file;
    bool *damaged;             /* By record. */
    struct chunk_slack *slack; /* By large chunk. */
    struct check_worker workers[MAX_WORKERS];
};

static int compare_offsets(const void *a, const void *b) {
    return compare_u64(((const struct extent *)a)->offset, ((const struct extent *)b)->offset);
}

/* A large chunk is read with its whole pages, so that its slack needs no read of its own. */
static cairn_status read_with_slack(struct checker *checker, const struct stored_chunk *chunk,
                                    uint8_t *room, const uint8_t **record, cairn_error *error) {
    const struct seal *seal = &checker->file.seal;
    struct extent extent = chunk_extent(chunk);
    const struct extent *large =
        bsearch(&extent, seal->chunks, seal->chunk_count, sizeof extent, compare_offsets);
    struct extent pages = seal_chunk_pages(seal, extent);
    if (large == NULL || large->size != extent.size || pages.size > CHUNK_ROOM) {
        return chunk_read_record(chunk, BYPASS_CACHE, room, record, error);
    }
    *record = room + (extent.offset - pages.offset);
    cairn_status status = chunk_check_extent(chunk, error);
    if (status == CAIRN_OK) {
        status = sealed_read_blocks(&checker->file, pages, BYPASS_CACHE, room, error);
    }
    if (status == CAIRN_OK)
        checker->slack[large - seal->chunks] = seal_chunk_slack(seal, extent, room);
    return status;
}

static cairn_status check_record(struct checker *checker, unsigned worker, size_t index,
                                 cairn_error *error) {
    const struct record *record = &checker->file.seal.records[index];
    struct key key = {.size = record->key_size};
    memcpy(key.bytes, record->key, key.size);
    key.bytes[0] = RECORD_METADATA;
    const struct record *metadata = sealed_find(&checker->file, &key);
    struct stored_chunk chunk = {.segment = &checker->file, .record = record};
    if (metadata == NULL ||
        !chunk_metadata_decode(&chunk.metadata, metadata->data, metadata->size)) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: a chunk has no checksum",
                    checker->file.path);
    }
    struct check_worker *own = &checker->workers[worker];
    if (own->rooms == NULL) own->rooms = aligned_alloc(VOLUME_BLOCK, 2 * CHUNK_ROOM);
    if (own->rooms == NULL) return fail_memory(error);
    const uint8_t *bytes = NULL;
    cairn_status status = read_with_slack(checker, &chunk, own->rooms, &bytes, error);
    if (status != CAIRN_OK) return status;
    /* A delta's base is in another file, which is checked by itself. */
    if (chunk.metadata.codec == CODEC_DELTA) return chunk_check_record(&chunk, bytes, error);
    return chunk_decode(&chunk, bytes, &own->codec, own->rooms + CHUNK_ROOM, &bytes, error);
}

static cairn_status note_if_damaged(void *context, unsigned worker, size_t index,
                                    cairn_error *error) {
    struct checker *checker = context;
    cairn_status status = check_record(checker, worker, index, error);
    checker->damaged[index] = status == CAIRN_DAMAGED;
    return status == CAIRN_DAMAGED ? CAIRN_OK : status;
}

/* Workers only note damaged chunks, and each is read again here to get its message. So an error
 * that does not recur, or a chunk that has been mended, is not reported. */
static cairn_status report_chunks(struct checker *checker, size_t count,
                                  const struct file_check *check, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    char last[sizeof(struct key)] = "";
    for (size_t i = 0; i < count; i++) {
        const struct record *record = &checker->file.seal.records[i];
        const char *name = (const char *)record->key + 1;
        if (!checker->damaged[i] || strncmp(last, name, record->key_size - 1) == 0) continue;
        if (check->mend != NULL)
            check->mend(check->context, (struct extent){record->offset, record->size});
        cairn_error damage;
        cairn_status again = check_record(checker, 0, i, &damage);
        if (again == CAIRN_OK) continue;
        if (status == CAIRN_OK || again != CAIRN_DAMAGED) *error = damage;
        if (again != CAIRN_DAMAGED) return again;
        status = CAIRN_DAMAGED;
        memcpy(last, name, record->key_size - 1);
        last[record->key_size - 1] = '\0';
        if (check->found != NULL) check->found(check->context, last, &damage);
    }
    return status;
}

static cairn_status check_chunks(struct checker *checker, const struct file_check *check,
                                 cairn_error *error) {
    struct sealed_file *file = &checker->file;
    size_t count = 0;
    const struct seal *seal = &file->seal;
    while (count < seal->record_count && seal->records[count].key[0] == RECORD_CHUNK) count++;
    checker->damaged = arena_new(&file->arena, bool, count);
    checker->slack = arena_new(&file->arena, struct chunk_slack, seal->chunk_count);
    if (file->arena.failed) return fail_memory(error);
    struct work work = {.count = count,
                        .threads = check->threads,
                        .context = checker,
                        .run = note_if_damaged,
                        .workers = work_io_workers(check->threads, seal->length)};
    cairn_status status = work_run(&work, error);
    return status == CAIRN_OK ? report_chunks(checker, count, check, error) : status;
}

static cairn_status check_slack(const struct checker *checker, cairn_error *error) {
    const struct sealed_file *file = &checker->file;
    if (hash_equal(seal_hash_slack(&file->seal, checker->slack), file->seal.slack)) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: the bytes between its chunks have changed",
                file->path);
}

/* Check and close the checker's file. `status` is that of opening it. */
static cairn_status check_opened(struct checker *checker, cairn_status status,
                                 const struct file_check *check, cairn_error *error) {
    bool reported = false;
    if (status == CAIRN_OK) {
        sealed_hint(&checker->file, HINT_SEQUENTIAL, (struct extent){0});
        status = sealed_check_tree(&checker->file, error);
    }
    if (status == CAIRN_OK) {
        status = check_chunks(checker, check, error);
        reported = status == CAIRN_DAMAGED;
    }
    if (status == CAIRN_OK) status = check_slack(checker, error);
    if (status == CAIRN_DAMAGED && !reported && check->found != NULL) {
        check->found(check->context, NULL, error);
    }
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        codec_free(checker->workers[i].codec);
        free(checker->workers[i].rooms);
    }
    sealed_close(&checker->file);
    return status;
}

cairn_status file_check(const struct volume *volume, struct file_label label,
                        const struct file_check *check, cairn_error *error) {
    struct checker checker = {0};
    return check_opened(&checker, sealed_open(&checker.file, volume, label, error), check, error);
}

cairn_status file_check_draft(struct volume_file *draft, struct file_label label,
                              const struct file_check *check, cairn_error *error) {
    struct checker checker = {0};
    return check_opened(&checker, sealed_open_draft(&checker.file, draft, label, error), check,
                        error);
}
