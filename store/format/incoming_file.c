#include "format/incoming_file.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "format/file_check.h"
#include "format/store_files.h"

cairn_status incoming_file_open_source(const struct volume *from, const char *to,
                                       struct file_label label, struct volume_file **source,
                                       cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (!volume_traits(to).reads_drafts)
        status = file_check(from, label, &(struct file_check){.threads = 1}, error);
    if (status == CAIRN_OK) status = file_open(from, label.file, source, error);
    if (status == CAIRN_OK) volume_hint(*source, HINT_SEQUENTIAL, 0, 0);
    return status;
}

cairn_status incoming_file_begin(struct incoming_file *incoming, struct volume *volume,
                                 struct file_label label, uint64_t epoch, uint64_t size,
                                 cairn_error *error) {
    *incoming = (struct incoming_file){.volume = volume, .label = label, .epoch = epoch};
    cairn_status status = volume_begin_draft(volume, file_name_in_epoch(label.file, epoch).text,
                                             &incoming->draft, error);
    /* Not in a directory, where the check that follows should find the copy in the page cache. */
    if (status == CAIRN_OK && !volume_traits(volume_address(volume)).reads_drafts)
        volume_hint(incoming->draft, HINT_LARGE_DRAFT, 0, size);
    return status;
}

cairn_status incoming_file_append(struct incoming_file *incoming, const void *data, size_t size,
                                  cairn_error *error) {
    cairn_status status = volume_write(incoming->draft, incoming->size, data, size, error);
    if (status != CAIRN_OK) return status;
    volume_hint(incoming->draft, HINT_WRITE_BACK, incoming->size, size);
    size_t end = size;
    while (end > 0 && ((const uint8_t *)data)[end - 1] == 0) end--;
    if (end > 0) incoming->last_nonzero = incoming->size + end;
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

static void remove_earlier_epochs(const struct incoming_file *incoming) {
    struct file_listing listing = {0};
    cairn_error ignored;
    (void)files_list_epochs(incoming->volume, incoming->label.file, &listing, &ignored);
    for (size_t i = 0; i < listing.count; i++) {
        if (listing.files[i].epoch < incoming->epoch)
            volume_remove(incoming->volume, listing.files[i].name);
    }
    file_listing_free(&listing);
}

static cairn_status check_copy(struct incoming_file *incoming, unsigned threads,
                               cairn_error *error) {
    if (volume_traits(volume_address(incoming->volume)).reads_drafts) {
        struct file_check check = {threads, incoming, .mend = mend_from_old_copy};
        return file_check_draft(incoming->draft, incoming->label, &check, error);
    }
    /* A sealed file ends in a hash. */
    uint64_t zeros = incoming->size - incoming->last_nonzero;
    if (incoming->last_nonzero > 0 && zeros < sizeof(struct hash)) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "the source of %s is damaged",
                volume_file_name(incoming->draft));
}

cairn_status incoming_file_finish(struct incoming_file *incoming, unsigned threads,
                                  cairn_error *error) {
    /* The check comes before the flush, so that it overlaps with the disk's writing. */
    cairn_status status = check_copy(incoming, threads, error);
    if (status == CAIRN_OK) status = volume_flush(incoming->draft, error);
    if (status == CAIRN_OK && file_is_segment(incoming->label.file))
        volume_hint(incoming->draft, HINT_EVICT, 0, 0);
    if (status == CAIRN_OK) status = volume_publish(incoming->draft, PUBLISH_REPLACE, error);
    if (status == CAIRN_OK && incoming->epoch > 0 && file_is_segment(incoming->label.file))
        remove_earlier_epochs(incoming);
    if (status == CAIRN_OK && incoming->label.file.kind == FILE_PAGE)
        status = volume_sync(incoming->volume, PAGE_FOLDER, error);
    incoming_file_abandon(incoming);
    return status;
}

void incoming_file_abandon(struct incoming_file *incoming) {
    volume_close_file(incoming->draft);
    incoming->draft = NULL;
}

/* Readahead keeps the disk busy while the last block is sent, which direct I/O would not. The cache
 * can drop only whole groups of pages, so each hint also covers the block before. */
cairn_status read_for_copy(const struct volume_file *source, uint64_t offset, void *data,
                           size_t size, cairn_error *error) {
    enum { OVERLAP = 4 << 20 };
    cairn_status status = volume_read(source, offset, data, size, error);
    uint64_t first = offset - min_u64(offset, OVERLAP);
    volume_hint(source, HINT_EVICT, first, offset + size - first);
    return status;
}

static cairn_status copy_blocks(const struct file_copy *copy, const struct volume_file *source,
                                struct incoming_file *incoming, cairn_error *error) {
    enum { BLOCK_BYTES = 4 << 20 };
    uint64_t size = 0;
    cairn_status status = volume_file_size(source, &size, error);
    if (status == CAIRN_OK)
        status = incoming_file_begin(incoming, copy->to, copy->label, copy->epoch, size, error);
    if (status != CAIRN_OK) return status;
    uint8_t *block = malloc(min_u64(size, BLOCK_BYTES) + 1);
    if (block == NULL) return fail_memory(error);
    while (status == CAIRN_OK && incoming->size < size) {
        size_t length = min_u64(size - incoming->size, BLOCK_BYTES);
        status = read_for_copy(source, incoming->size, block, length, error);
        if (status == CAIRN_OK) status = incoming_file_append(incoming, block, length, error);
        if (status == CAIRN_OK && copy->advance != NULL && !copy->advance(copy->context, length)) {
            status = fail(error, CAIRN_ABORTED, "the copy was abandoned");
        }
    }
    free(block);
    return status;
}

cairn_status file_copy(const struct file_copy *copy, cairn_error *error) {
    struct volume_file *source = NULL;
    struct incoming_file incoming = {0};
    cairn_status status = incoming_file_open_source(copy->from, volume_address(copy->to),
                                                    copy->label, &source, error);
    if (status == CAIRN_OK) status = copy_blocks(copy, source, &incoming, error);
    if (status == CAIRN_OK) status = incoming_file_finish(&incoming, 1, error);
    incoming_file_abandon(&incoming);
    volume_close_file(source);
    return status;
}
