/* Reads and writes on a file descriptor that move all their bytes. Each returns 0 or an errno
 * value. */
#ifndef CAIRN_VOLUME_IO_H
#define CAIRN_VOLUME_IO_H

#include <stddef.h>
#include <stdint.h>

/* ENODATA if the file ends first. */
int read_at(int fd, void *data, size_t size, uint64_t offset);
int write_at(int fd, const void *data, size_t size, uint64_t offset);

#endif
