/* Small operations on a file descriptor. */
#ifndef CAIRN_VOLUME_IO_H
#define CAIRN_VOLUME_IO_H

#include <stddef.h>
#include <stdint.h>

/* These move all the bytes, and return 0 or an errno value. A read gives ENODATA if the file ends
 * first. */
int read_at(int fd, void *data, size_t size, uint64_t offset);
int write_at(int fd, const void *data, size_t size, uint64_t offset);

/* Have the kernel begin to write a range's cached pages to the disk. */
void start_write_back(int fd, uint64_t offset, uint64_t size);

/* A path that leads to this very file while `fd` is open, even if it has no name or another file
 * has taken its name. */
struct descriptor_path {
    char text[32];
};
struct descriptor_path descriptor_path(int fd);

#endif
