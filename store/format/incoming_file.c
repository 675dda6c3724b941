#include "format/incoming_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "volume/io.h"
#include "format/segment.h"

static struct path path_of_arrival(const struct arrival *arrival) {
    return temporary_path_of(arrival->directory, arrival->label.file);
}

static cairn_status fail_arrival(const struct arrival *arrival, int code, cairn_error *error) {
    return fail_system(error, code, "cannot write %s", path_of_arrival(arrival).text);
}

cairn_status arrival_begin(struct arrival *arrival, const char *directory, struct label label,
                           cairn_error *error) {
    *arrival = (struct arrival){.directory = directory, .label = label};
    arrival->fd =
        open(path_of_arrival(arrival).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return arrival->fd >= 0 ? CAIRN_OK : fail_arrival(arrival, errno, error);
}

cairn_status arrival_append(struct arrival *arrival, const void *data, size_t size,
                            cairn_error *error) {
    int code = write_at(arrival->fd, data, size, arrival->size);
    if (code != 0) return fail_arrival(arrival, code, error);
    start_writeback(arrival->fd, arrival->size, size);
    arrival->size += size;
    return CAIRN_OK;
}

/* Copies are equal byte for byte, so one that is already here and damaged elsewhere may have this
 * chunk. Whether that worked is for the check to say. */
static void take_from_own_copy(void *context, struct extent chunk) {
    const struct arrival *arrival = context;
    int own = open(path_of(arrival->directory, arrival->label.file).text, O_RDONLY | O_CLOEXEC);
    if (own < 0) return;
    void *bytes = malloc(chunk.size);
    if (bytes != NULL && read_at(own, bytes, chunk.size, chunk.offset) == 0) {
        (void)write_at(arrival->fd, bytes, chunk.size, chunk.offset);
    }
    free(bytes);
    (void)close(own);
}

cairn_status arrival_finish(struct arrival *arrival, unsigned threads, cairn_error *error) {
    /* Checked before the sync, while the disk is still busy with it. */
    struct file_check check = {threads, arrival, .mend = take_from_own_copy};
    cairn_status status = file_check(path_of_arrival(arrival).text, arrival->label, &check, error);
    if (status == CAIRN_NOT_FOUND) status = fail_arrival(arrival, ENOENT, error);
    if (status == CAIRN_OK && fdatasync(arrival->fd) != 0) {
        status = fail_arrival(arrival, errno, error);
    }
    if (status == CAIRN_OK) status = file_install(arrival->directory, arrival->label.file, error);
    if (status != CAIRN_OK) {
        arrival_abandon(arrival);
        return status;
    }
    (void)close(arrival->fd);
    arrival->fd = -1;
    return CAIRN_OK;
}

void arrival_abandon(struct arrival *arrival) {
    if (arrival->fd < 0) return;
    (void)close(arrival->fd);
    arrival->fd = -1;
    file_remove_temporary(arrival->directory, arrival->label.file);
}
