/* Direct I/O (O_DIRECT) on an open file of a directory, through a second descriptor. Where the file
 * system refuses it, the same calls go through the page cache. Threads may share all of this.
 *
 * Functions that can fail return 0 or an errno value. */
#ifndef CAIRN_VOLUME_DIRECT_IO_H
#define CAIRN_VOLUME_DIRECT_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct direct_io;

/* `fd` stays the caller's, and must outlive the result. NULL when out of memory. */
struct direct_io *direct_io_new(int fd);
void direct_io_free(struct direct_io *io);

/* Read whole blocks. */
int direct_io_read(struct direct_io *io, void *data, size_t size, uint64_t offset);
/* See volume_is_cached(). */
bool direct_io_is_cached(struct direct_io *io, uint64_t offset);

/* Prepare an empty file for writes that will reach about `expected_size`. */
void direct_io_begin_writing(struct direct_io *io, uint64_t expected_size);
/* Write any range. It goes past the cache only after direct_io_begin_writing(), and only if it is
 * whole blocks. */
int direct_io_write(struct direct_io *io, const void *data, size_t size, uint64_t offset);
/* Give back the space that was allocated beyond the last byte written. */
int direct_io_end_writing(struct direct_io *io);

#endif
