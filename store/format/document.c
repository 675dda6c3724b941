#include "format/document.h"

#include "format/sealed_reader.h"
#include "format/sealed_writer.h"

static const struct key only_key = {1, {RECORD_DOCUMENT}};

cairn_status document_draft(struct volume *volume, struct file_label label,
                            const struct buffer *bytes, struct volume_file **draft,
                            cairn_error *error) {
    struct sealed_writer *writer = NULL;
    uint64_t size = 0;
    cairn_status status = buffer_status(bytes, error);
    if (status == CAIRN_OK) status = sealed_create(volume, label, bytes->size, 1, &writer, error);
    if (status == CAIRN_OK) status = sealed_put(writer, &only_key, bytes->data, bytes->size, error);
    if (status == CAIRN_OK) status = sealed_finish(writer, draft, &size, error);
    sealed_writer_free(writer);
    return status;
}

cairn_status document_write(struct volume *volume, struct file_label label,
                            const struct buffer *bytes, cairn_error *error) {
    struct volume_file *draft = NULL;
    cairn_status status = document_draft(volume, label, bytes, &draft, error);
    if (status == CAIRN_OK) status = volume_publish(draft, PUBLISH_REPLACE, error);
    volume_close_file(draft);
    return status;
}

cairn_status document_read(const struct volume *volume, struct file_label *label,
                           struct buffer *bytes, cairn_error *error) {
    struct sealed_file file;
    cairn_status status = sealed_open(&file, volume, *label, error);
    const struct record *record = status == CAIRN_OK ? sealed_find(&file, &only_key) : NULL;
    bytes->size = 0;
    if (record != NULL) {
        label->store = file.seal.label.store;
        label->file.id = file.seal.label.file.id;
        put_bytes(bytes, record->data, record->size);
        status = buffer_status(bytes, error);
    } else if (status == CAIRN_OK) {
        status = fail(error, CAIRN_DAMAGED, "%s is damaged: it holds no document", file.path);
    }
    sealed_close(&file);
    return status;
}
