#include "format/incoming_file.h"

#include <stdlib.h>

#include "format/file_check.h"
#include "format/store_files.h"

cairn_status incoming_file_begin(struct incoming_file *incoming, struct volume *volume,
                                 struct file_label label, cairn_error *error) {
    *incoming = (struct incoming_file){.volume = volume, .label = label};
    return volume_begin_draft(volume, file_name(label.file).text, &incoming->draft, error);
}

cairn_status incoming_file_append(struct incoming_file *incoming, const void *data, size_t size,
                                  cairn_error *error) {
    cairn_status status = volume_write(incoming->draft, incoming->size, data, size, error);
    if (status != CAIRN_OK) return status;
    volume_hint(incoming->draft, HINT_WRITE_BACK, incoming->size, size);
    incoming->size += size;
    return CAIRN_OK;
}

/* Copies are equal byte for byte. So if the volume already has a copy that is damaged in another
 * place, that can supply a chunk that arrived damaged. The check then says whether this worked. */
static void mend_from_old_copy(void *context, struct extent chunk) {
    const struct incoming_file *incoming = context;
    struct volume_file *old = NULL;
    cairn_error ignored;
    if (file_open(incoming->volume, incoming->label.file, &old, &ignored) != CAIRN_OK) return;
    void *bytes = malloc(chunk.size);
    if (bytes != NULL && volume_read(old, chunk.offset, bytes, chunk.size, &ignored) == CAIRN_OK) {
        (void)volume_write(incoming->draft, chunk.offset, bytes, chunk.size, &ignored);
    }
    free(bytes);
    volume_close_file(old);
}

cairn_status incoming_file_finish(struct incoming_file *incoming, unsigned threads,
                                  cairn_error *error) {
    /* The check comes before the flush, so that it overlaps with the disk's writing. */
    struct file_check check = {threads, incoming, .mend = mend_from_old_copy};
    cairn_status status = file_check_draft(incoming->draft, incoming->label, &check, error);
    if (status == CAIRN_OK) status = volume_flush(incoming->draft, error);
    if (status == CAIRN_OK) status = volume_publish(incoming->draft, PUBLISH_REPLACE, error);
    incoming_file_abandon(incoming);
    return status;
}

void incoming_file_abandon(struct incoming_file *incoming) {
    volume_close_file(incoming->draft);
    incoming->draft = NULL;
}
