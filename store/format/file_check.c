#include "format/file_check.h"

#include <stdlib.h>

#include "base/workers.h"
#include "format/segment.h"

struct checker {
    struct sealed_file file;
    bool *damaged; /* By record. */
    struct {
        struct chunk_reader reader;
        uint8_t *chunk;
    } workers[MAX_WORKERS];
};

static cairn_status check_record(struct checker *checker, unsigned worker, size_t index,
                                 cairn_error *error) {
    const struct record *record = &checker->file.records[index];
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
    uint8_t **data = &checker->workers[worker].chunk;
    if (*data == NULL) *data = malloc(CHUNK_SIZE);
    if (*data == NULL) return fail_memory(error);
    return chunk_read(&chunk, &checker->workers[worker].reader, *data, error);
}

static cairn_status mark_record(void *context, unsigned worker, size_t index, cairn_error *error) {
    struct checker *checker = context;
    cairn_status status = check_record(checker, worker, index, error);
    checker->damaged[index] = status == CAIRN_DAMAGED;
    return status == CAIRN_DAMAGED ? CAIRN_OK : status;
}

/* Workers only mark damaged chunks, and each is read again here to get its message. So an error
 * that does not recur, or a chunk that has been mended, is not reported. */
static cairn_status report_chunks(struct checker *checker, size_t count,
                                  const struct file_check *check, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    char last[sizeof(struct key)] = "";
    for (size_t i = 0; i < count; i++) {
        const struct record *record = &checker->file.records[i];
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
    while (count < file->count && file->records[count].key[0] == RECORD_CHUNK) count++;
    checker->damaged = arena_new(&file->arena, bool, count);
    if (checker->damaged == NULL) return fail_memory(error);
    struct work work = {
        .count = count, .threads = check->threads, .context = checker, .run = mark_record};
    cairn_status status = work_run(&work, error);
    return status == CAIRN_OK ? report_chunks(checker, count, check, error) : status;
}

static cairn_status check_slack(const struct sealed_file *file, cairn_error *error) {
    struct hash slack;
    cairn_status status = seal_hash_slack(&file->seal, file->source, &slack, error);
    if (status != CAIRN_OK || hash_equal(slack, file->seal.slack)) return status;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: the bytes between its chunks have changed",
                file->path);
}

/* Check and close the checker's file. `status` is that of opening it. */
static cairn_status check_opened(struct checker *checker, cairn_status status,
                                 const struct file_check *check, cairn_error *error) {
    bool reported = false;
    if (status == CAIRN_OK) {
        status = check_chunks(checker, check, error);
        reported = status == CAIRN_DAMAGED;
    }
    if (status == CAIRN_OK) status = check_slack(&checker->file, error);
    if (status == CAIRN_DAMAGED && !reported && check->found != NULL) {
        check->found(check->context, NULL, error);
    }
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        chunk_reader_free(&checker->workers[i].reader);
        free(checker->workers[i].chunk);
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
