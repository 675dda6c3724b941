#include "volume/io.h"

#include <errno.h>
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
