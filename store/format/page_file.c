#include "format/page_file.h"

#include "format/sealed_reader.h"
#include "format/sealed_writer.h"

static const struct key records_key = {1, {RECORD_METADATA}};

/* A document's bytes are under RECORD_PACKED, and their hash under RECORD_METADATA. */
static struct key document_key(enum record_kind kind, struct file_id file) {
    struct key key = {0};
    struct buffer bytes = {.data = key.bytes, .capacity = sizeof key.bytes};
    put_u8(&bytes, kind);
    put_file(&bytes, file);
    key.size = bytes.size;
    return key;
}

void page_contents_add(struct page_contents *contents, struct file_id file,
                       const struct buffer *bytes) {
    put_file(&contents->documents, file);
    put_hash(&contents->documents, hash_bytes(bytes->data, bytes->size));
    put_u64(&contents->documents, bytes->size);
    put_bytes(&contents->documents, bytes->data, bytes->size);
    contents->document_count++;
}

void page_contents_free(struct page_contents *contents) {
    buffer_free(&contents->records);
    buffer_free(&contents->documents);
    *contents = (struct page_contents){0};
}

static cairn_status put_contents(struct sealed_writer *writer, const struct page_contents *contents,
                                 cairn_error *error) {
    cairn_status status =
        sealed_put(writer, &records_key, contents->records.data, contents->records.size, error);
    struct reader reader = reader_of(contents->documents.data, contents->documents.size);
    while (status == CAIRN_OK && reader_has_more(&reader)) {
        struct file_id file = get_file(&reader);
        struct key key = document_key(RECORD_METADATA, file);
        status = sealed_put(writer, &key, get_bytes(&reader, sizeof(struct hash)),
                            sizeof(struct hash), error);
        key = document_key(RECORD_PACKED, file);
        size_t size = get_u64(&reader);
        if (status == CAIRN_OK)
            status = sealed_put(writer, &key, get_bytes(&reader, size), size, error);
    }
    return status;
}

cairn_status page_file_write(struct volume *volume, struct hash store, uint64_t id,
                             const struct page_contents *contents, cairn_error *error) {
    if (contents->records.failed || contents->documents.failed) return fail_memory(error);
    struct sealed_writer *writer = NULL;
    struct volume_file *draft = NULL;
    uint64_t size = contents->records.size + contents->documents.size;
    cairn_status status = sealed_create(volume, (struct file_label){store, page_file(id)}, size,
                                        2 * contents->document_count + 1, &writer, error);
    if (status == CAIRN_OK) status = put_contents(writer, contents, error);
    if (status == CAIRN_OK) status = sealed_finish(writer, &draft, &size, error);
    sealed_writer_free(writer);
    if (status == CAIRN_OK) status = volume_publish(draft, PUBLISH_REPLACE, error);
    volume_close_file(draft);
    return status == CAIRN_OK ? volume_sync(volume, PAGE_FOLDER, error) : status;
}

static cairn_status read_records(const struct sealed_file *file, struct buffer *bytes,
                                 cairn_error *error) {
    const struct record *record = sealed_find(file, &records_key);
    if (record == NULL || record->size == 0)
        return fail(error, CAIRN_NOT_FOUND, "%s has lost its records", file->path);
    put_bytes(bytes, record->data, record->size);
    return buffer_status(bytes, error);
}

static cairn_status read_document(const struct sealed_file *file, struct file_id document,
                                  struct buffer *bytes, cairn_error *error) {
    struct key key = document_key(RECORD_METADATA, document);
    const struct record *metadata = sealed_find(file, &key);
    key = document_key(RECORD_PACKED, document);
    const struct record *record = sealed_find(file, &key);
    if (metadata == NULL || record == NULL)
        return fail(error, CAIRN_NOT_FOUND, "%s lacks %s", file->path, file_name(document).text);
    void *data = buffer_extend(bytes, record->size);
    if (bytes->failed) return fail_memory(error);
    struct hash found;
    struct reader expected = reader_of(metadata->data, metadata->size);
    cairn_status status = sealed_read(file, record, data, &found, error);
    if (status != CAIRN_OK || hash_equal(found, get_hash(&expected))) return status;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: its copy of %s fails its checksum",
                file->path, file_name(document).text);
}

cairn_status page_file_read(const struct volume *volume, uint64_t id,
                            const struct file_id *document, struct buffer *bytes,
                            cairn_error *error) {
    struct sealed_file file;
    bytes->size = 0;
    cairn_status status =
        sealed_open(&file, volume, (struct file_label){.file = page_file(id)}, error);
    if (status == CAIRN_OK) {
        status = document != NULL ? read_document(&file, *document, bytes, error)
                                  : read_records(&file, bytes, error);
    }
    sealed_close(&file);
    return status;
}
