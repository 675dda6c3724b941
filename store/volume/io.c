#include "volume/io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int read_at(int fd, void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (uint8_t *)data + done, size - done, (off_t)(offset + done));
        if (count == 0) return ENODATA;
        if (count < 0 && errno != EINTR) return errno;
        if (count > 0) done += (size_t)count;
    }
    return 0;
}

int write_at(int fd, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(fd, (const uint8_t *)data + done, size - done, (off_t)(offset + done));
        if (count == 0) return ENOSPC;
        if (count < 0 && errno != EINTR) return errno;
        if (count > 0) done += (size_t)count;
    }
    return 0;
}

void start_writeback(int fd, uint64_t offset, uint64_t size) {
    /* Without a WAIT flag this consumes no write error, so the final sync still reports any. */
    (void)sync_file_range(fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
}

void error_set_read(cairn_error *error, int code, const char *path) {
    if (code == ENODATA) {
        error_set(error, CAIRN_DAMAGED, "%s is damaged: it is cut short", path);
        return;
    }
    error_set_system(error, code, "cannot read %s", path);
    if (code == EIO || code == EBADMSG || code == EUCLEAN || code == EISDIR || code == ENOENT ||
        code == ESTALE) {
        error->status = CAIRN_DAMAGED;
    }
}
