/* Whole reads and writes. Each returns 0 or an errno value. */
#ifndef CAIRN_VOLUME_IO_H
#define CAIRN_VOLUME_IO_H

#include "base/error.h"

/* ENODATA if the file ends first. */
int read_at(int fd, void *data, size_t size, uint64_t offset);
int write_at(int fd, const void *data, size_t size, uint64_t offset);

/* Have the disk begin on a range now, so that the sync at the end has little left to wait for. */
void start_writeback(int fd, uint64_t offset, uint64_t size);

/* For a store's own file. A medium that cannot give the bytes is damage like any other. */
void error_set_read(cairn_error *error, int code, const char *path);
#define fail_read(error, code, path) (error_set_read(error, code, path), error_status(error))

#endif
