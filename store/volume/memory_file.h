/* A memory file is a sparse file that has no name and lives in memory (a memfd). Only the pages
 * that are touched cost anything. It exists for LMDB, which opens files only by path. */
#ifndef CAIRN_VOLUME_MEMORY_FILE_H
#define CAIRN_VOLUME_MEMORY_FILE_H

#include "base/error.h"
#include "volume/io.h"

/* Zero is closed. */
struct memory_file {
    int fd;
    uint8_t *bytes; /* A shared mapping of all of it. */
    uint64_t size;
};

/* The largest that this process may make: `ulimit -f` applies to these files too. */
uint64_t memory_file_largest(void);

/* Make a file of `size` zeros. Returns 0 or an errno value. */
int memory_file_open(struct memory_file *file, uint64_t size);
/* Frees its memory, even if a forked child has inherited it. No other mapping may be in use. */
void memory_file_close(struct memory_file *file);

static inline struct descriptor_path memory_file_path(const struct memory_file *file) {
    return descriptor_path(file->fd);
}

/* For another mapping of it: keep one touched page from allocating a huge page. */
void memory_file_keep_sparse(void *mapping, uint64_t size);

#endif
