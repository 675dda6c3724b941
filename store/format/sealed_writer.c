#include "format/sealed_writer.h"

#include <errno.h>

#include "base/workers.h"
#include "format/skeleton.h"

/* A file without large chunks goes through the page cache, unless it is as large as this. */
enum { LARGE_TREE = 8 << 20 };

struct sealed_writer {
    struct volume_file *draft;
    struct skeleton *skeleton;
    struct seal seal;
    struct arena arena;
    uint64_t head_size;
    uint64_t announced_space; /* What the large chunks would take, if all were added whole. */

    pthread_mutex_t mutex; /* For the rest. */
    uint64_t chunk_space;  /* What the batches have taken so far. */
    struct buffer large;   /* Their large chunks, by offset. */
    struct buffer small;   /* The records that wait to go into the tree. */
};

/* ---- Lists of records that wait for the skeleton --------------------------------------------- */

static void put_record(struct buffer *list, const struct key *key, const void *data, size_t size) {
    put_u32(list, (uint32_t)key->size);
    put_bytes(list, key->bytes, key->size);
    put_u32(list, (uint32_t)size);
    if (data != NULL) put_bytes(list, data, size);
}

static struct record get_record(struct reader *list, bool has_data) {
    struct record record = {.key_size = get_u32(list)};
    record.key = get_bytes(list, record.key_size);
    record.size = get_u32(list);
    if (has_data) record.data = get_bytes(list, record.size);
    return record;
}

/* ---- Adding records -------------------------------------------------------------------------- */

static cairn_status check_code(const struct sealed_writer *writer, int code, cairn_error *error) {
    if (code == 0) return CAIRN_OK;
    const char *name = volume_file_name(writer->draft);
    if (code == EPROTO) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "cannot write %s: this release of LMDB lays its pages out in an unknown way",
                    name);
    }
    if (code > 0) return fail_system(error, code, "cannot write %s", name);
    return fail(error, CAIRN_IO, "cannot write %s: %s", name, skeleton_strerror(code));
}

cairn_status sealed_create(struct volume *volume, struct file_label label, uint64_t bytes,
                           uint64_t records, struct sealed_writer **writer, cairn_error *error) {
    enum { RECORD_OVERHEAD = 2 << 10, BASE = 16 << 20 };
    struct sealed_writer *made = *writer = malloc(sizeof *made);
    if (made == NULL) return fail_memory(error);
    *made = (struct sealed_writer){.seal = seal_new(label, SKELETON_PAGE),
                                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    cairn_status status =
        volume_begin_draft(volume, file_name(label.file).text, &made->draft, error);
    if (status != CAIRN_OK) return status;
    /* A value that just misses a page doubles. The capacity costs only address space. */
    uint64_t capacity = 3 * bytes + records * RECORD_OVERHEAD + BASE;
    return check_code(made, skeleton_begin(capacity, &made->skeleton), error);
}

cairn_status sealed_put(struct sealed_writer *writer, const struct key *key, const void *data,
                        size_t size, cairn_error *error) {
    put_record(&writer->small, key, data, size);
    return buffer_status(&writer->small, error);
}

cairn_status sealed_announce(struct sealed_writer *writer, const struct key *key, size_t size,
                             cairn_error *error) {
    if (!value_is_large(size)) return CAIRN_OK;
    writer->announced_space += overflow_size(size);
    int code = skeleton_add_placeholder(writer->skeleton, key, &writer->head_size);
    return check_code(writer, code, error);
}

size_t sealed_batch_space(size_t size) {
    return overflow_size(size);
}

uint8_t *sealed_batch_place(const struct sealed_batch *batch, size_t space) {
    return batch->pages + space + OVERFLOW_HEADER;
}

void sealed_batch_add(struct sealed_batch *batch, const struct key *key, const void *data,
                      size_t size) {
    if (!value_is_large(size)) {
        put_record(&batch->small, key, data, size);
        return;
    }
    put_record(&batch->large, key, NULL, size);
    uint8_t *place = sealed_batch_place(batch, batch->used);
    if (place != data) memmove(place, data, size);
    batch->used += overflow_size(size);
}

/* Hand the batch's records to the writer. Returns the offset for its pages. */
static uint64_t claim_space(struct sealed_writer *writer, const struct sealed_batch *batch) {
    pthread_mutex_lock(&writer->mutex);
    if (writer->chunk_space == 0 && batch->used > 0) {
        volume_hint(writer->draft, HINT_LARGE_DRAFT, 0,
                    writer->head_size + writer->announced_space);
    }
    uint64_t offset = writer->head_size + writer->chunk_space;
    writer->chunk_space += batch->used;
    put_bytes(&writer->large, batch->large.data, batch->large.size);
    put_bytes(&writer->small, batch->small.data, batch->small.size);
    pthread_mutex_unlock(&writer->mutex);
    return offset;
}

cairn_status sealed_batch_write(struct sealed_writer *writer, struct sealed_batch *batch,
                                cairn_error *error) {
    if (batch->large.failed || batch->small.failed) return fail_memory(error);
    uint64_t offset = claim_space(writer, batch);
    size_t size = 0;
    for (struct reader list = reader_of(batch->large.data, batch->large.size);
         reader_has_more(&list);) {
        struct record record = get_record(&list, false);
        overflow_frame(batch->pages + size, offset + size, record.size);
        size += overflow_size(record.size);
    }
    batch->used = batch->large.size = batch->small.size = 0;
    if (size == 0) return CAIRN_OK;
    work_begin_io();
    cairn_status status = volume_write(writer->draft, offset, batch->pages, size, error);
    work_end_io();
    return status;
}

void sealed_batch_free(struct sealed_batch *batch) {
    buffer_free(&batch->large);
    buffer_free(&batch->small);
}

/* ---- Finishing ------------------------------------------------------------------------------- */

/* Have LMDB allocate the pages that the large chunks were written to, and list them in the seal. */
static int reserve_large_chunks(struct sealed_writer *writer) {
    struct buffer extents = {0};
    struct reader list = reader_of(writer->large.data, writer->large.size);
    int code = 0;
    for (uint64_t pages = writer->head_size; reader_has_more(&list) && code == 0;) {
        struct record record = get_record(&list, false);
        record.offset = pages + OVERFLOW_HEADER;
        pages += overflow_size(record.size);
        put_bytes(&extents, &(struct extent){record.offset, record.size}, sizeof(struct extent));
        code = skeleton_reserve(writer->skeleton, &record);
    }
    writer->seal.chunks = arena_copy(&writer->arena, extents.data, extents.size);
    writer->seal.chunk_count = buffer_count(&extents, struct extent);
    if (extents.failed || writer->arena.failed) code = ENOMEM;
    buffer_free(&extents);
    return code;
}

static int put_small_records(struct sealed_writer *writer) {
    struct buffer sorted = {0};
    for (struct reader list = reader_of(writer->small.data, writer->small.size);
         reader_has_more(&list);) {
        struct record record = get_record(&list, true);
        put_bytes(&sorted, &record, sizeof record);
    }
    struct record *records = buffer_items(&sorted, struct record);
    size_t count = buffer_count(&sorted, struct record);
    sort(records, count, sizeof *records, compare_record_keys);
    int code = sorted.failed ? ENOMEM : 0;
    for (size_t i = 0; i < count && code == 0; i++)
        code = skeleton_put(writer->skeleton, &records[i]);
    buffer_free(&sorted);
    return code;
}

static int build_tree(struct sealed_writer *writer) {
    struct seal *seal = &writer->seal;
    if (writer->large.failed || writer->small.failed) return ENOMEM;
    int code = reserve_large_chunks(writer);
    if (code == 0) code = skeleton_drop_placeholders(writer->skeleton);
    if (code == 0) code = put_small_records(writer);
    buffer_free(&writer->small);
    if (code == 0) code = skeleton_commit(writer->skeleton, &seal->length, &seal->anchor);
    if (code != 0) return code;
    return skeleton_list(writer->skeleton, seal->anchor, &writer->arena, &seal->records,
                         &seal->record_count);
}

/* The slack is framed again as it was for the draft, and must equal what LMDB made of it. */
static int hash_slack(struct sealed_writer *writer) {
    struct seal *seal = &writer->seal;
    const uint8_t *database = skeleton_bytes(writer->skeleton);
    struct chunk_slack *slack = arena_new(&writer->arena, struct chunk_slack, seal->chunk_count);
    uint64_t largest = 0;
    for (size_t i = 0; i < seal->chunk_count; i++) largest = max_u64(largest, seal->chunks[i].size);
    uint8_t *pages = malloc(overflow_size(largest));
    int code = slack != NULL && pages != NULL ? 0 : ENOMEM;
    for (size_t i = 0; i < seal->chunk_count && code == 0; i++) {
        uint64_t offset = seal->chunks[i].offset - OVERFLOW_HEADER;
        overflow_frame(pages, offset, seal->chunks[i].size);
        slack[i] = seal_chunk_slack(seal, seal->chunks[i], pages);
        if (memcmp(pages, database + offset, OVERFLOW_HEADER) != 0) code = EPROTO;
    }
    if (code == 0) seal->slack = seal_hash_slack(seal, slack);
    free(pages);
    return code;
}

static cairn_status write_tree(struct sealed_writer *writer, cairn_error *error) {
    const uint8_t *database = skeleton_bytes(writer->skeleton);
    cairn_status status = CAIRN_OK;
    writer->seal.tree = seal_hash_tree(&writer->seal, database);
    for (size_t i = 0; i <= writer->seal.chunk_count && status == CAIRN_OK; i++) {
        struct extent range = seal_tree_range(&writer->seal, i);
        if (range.size == 0) continue;
        status =
            volume_write(writer->draft, range.offset, database + range.offset, range.size, error);
    }
    return status;
}

cairn_status sealed_finish(struct sealed_writer *writer, struct volume_file **draft, uint64_t *size,
                           cairn_error *error) {
    struct seal *seal = &writer->seal;
    struct buffer trailer = {0};
    int code = build_tree(writer);
    if (code == 0) code = hash_slack(writer);
    cairn_status status = check_code(writer, code, error);
    if (status == CAIRN_OK && seal->chunk_count == 0 && seal->length >= LARGE_TREE) {
        volume_hint(writer->draft, HINT_LARGE_DRAFT, 0, seal->length);
    }
    if (status == CAIRN_OK) status = write_tree(writer, error);
    if (status == CAIRN_OK) {
        seal_encode(&trailer, seal);
        status = buffer_status(&trailer, error);
    }
    if (status == CAIRN_OK) {
        status = volume_write(writer->draft, seal->length, trailer.data, trailer.size, error);
    }
    if (status == CAIRN_OK) status = volume_flush(writer->draft, error);
    if (status == CAIRN_OK) {
        *size = seal->length + trailer.size;
        *draft = writer->draft;
        writer->draft = NULL;
    }
    buffer_free(&trailer);
    return status;
}

void sealed_writer_free(struct sealed_writer *writer) {
    if (writer == NULL) return;
    skeleton_free(writer->skeleton);
    volume_close_file(writer->draft);
    buffer_free(&writer->large);
    buffer_free(&writer->small);
    arena_free(&writer->arena);
    pthread_mutex_destroy(&writer->mutex);
    free(writer);
}
