#include "format/sealed_reader.h"

static const struct key only_key = {1, {RECORD_DOCUMENT}};

cairn_status document_stage(const char *directory, struct file_label label,
                            const struct buffer *bytes, cairn_error *error) {
    struct sealed_writer *writer = NULL;
    uint64_t size = 0;
    cairn_status status = buffer_status(bytes, error);
    if (status == CAIRN_OK)
        status = sealed_create(directory, label, bytes->size, 1, &writer, error);
    if (status == CAIRN_OK) status = sealed_put(writer, &only_key, bytes->data, bytes->size, error);
    if (status == CAIRN_OK) status = sealed_finish(writer, &size, error);
    sealed_writer_free(writer);
    return status;
}

cairn_status document_write(const char *directory, struct file_label label,
                            const struct buffer *bytes, cairn_error *error) {
    cairn_status status = document_stage(directory, label, bytes, error);
    return status == CAIRN_OK ? file_install(directory, label.file, error) : status;
}

cairn_status document_read(const char *directory, struct file_label *label, struct buffer *bytes,
                           cairn_error *error) {
    struct sealed_file file;
    cairn_status status = sealed_open(&file, path_of(directory, label->file).text, *label, error);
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
