#include "format/incoming_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/segment.h"
#include "volume/io.h"

static struct path path_of_arrival(const struct incoming_file *incoming) {
    return temporary_path_of(incoming->directory, incoming->label.file);
}

static cairn_status fail_arrival(const struct incoming_file *incoming, int code,
                                 cairn_error *error) {
    return fail_system(error, code, "cannot write %s", path_of_arrival(incoming).text);
}

cairn_status incoming_file_begin(struct incoming_file *incoming, const char *directory,
                                 struct file_label label, cairn_error *error) {
    *incoming = (struct incoming_file){.directory = directory, .label = label};
    incoming->fd =
        open(path_of_arrival(incoming).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return incoming->fd >= 0 ? CAIRN_OK : fail_arrival(incoming, errno, error);
}

cairn_status incoming_file_append(struct incoming_file *incoming, const void *data, size_t size,
                                  cairn_error *error) {
    int code = write_at(incoming->fd, data, size, incoming->size);
    if (code != 0) return fail_arrival(incoming, code, error);
    start_writeback(incoming->fd, incoming->size, size);
    incoming->size += size;
    return CAIRN_OK;
}

/* Copies are equal byte for byte, so one that is already here and damaged elsewhere may have this
 * chunk. Whether that worked is for the check to say. */
static void take_from_own_copy(void *context, struct extent chunk) {
    const struct incoming_file *incoming = context;
    int own = open(path_of(incoming->directory, incoming->label.file).text, O_RDONLY | O_CLOEXEC);
    if (own < 0) return;
    void *bytes = malloc(chunk.size);
    if (bytes != NULL && read_at(own, bytes, chunk.size, chunk.offset) == 0) {
        (void)write_at(incoming->fd, bytes, chunk.size, chunk.offset);
    }
    free(bytes);
    (void)close(own);
}

cairn_status incoming_file_finish(struct incoming_file *incoming, unsigned threads,
                                  cairn_error *error) {
    /* Checked before the sync, while the disk is still busy with it. */
    struct file_check check = {threads, incoming, .mend = take_from_own_copy};
    cairn_status status =
        file_check(path_of_arrival(incoming).text, incoming->label, &check, error);
    if (status == CAIRN_NOT_FOUND) status = fail_arrival(incoming, ENOENT, error);
    if (status == CAIRN_OK && fdatasync(incoming->fd) != 0) {
        status = fail_arrival(incoming, errno, error);
    }
    if (status == CAIRN_OK) status = file_install(incoming->directory, incoming->label.file, error);
    if (status != CAIRN_OK) {
        incoming_file_abandon(incoming);
        return status;
    }
    (void)close(incoming->fd);
    incoming->fd = -1;
    return CAIRN_OK;
}

void incoming_file_abandon(struct incoming_file *incoming) {
    if (incoming->fd < 0) return;
    (void)close(incoming->fd);
    incoming->fd = -1;
    file_remove_temporary(incoming->directory, incoming->label.file);
}
