/* The trailer that follows LMDB's last page and vouches for the file. LMDB has no checksums, and
 * crashes or misreads on a damaged page, so it opens no file whose seal has not been checked. */
#ifndef CAIRN_FORMAT_SEAL_H
#define CAIRN_FORMAT_SEAL_H

#include "base/arena.h"
#include "model/file.h"

enum { FORMAT_VERSION = 1 };

/* Whose file it is, and which. Twins are equal byte for byte, so both are labelled as twin a. */
struct file_label {
    struct hash store;
    struct file_id file;
};

struct extent {
    uint64_t offset;
    uint64_t size;
};

/* A file's bytes are of three sorts. Chunks that have pages of their own carry their own hashes,
 * checked at each read. The rest of those pages is slack, which nothing reads but a full check.
 * All other pages are the tree, checked whenever the file is opened. */
struct seal {
    uint32_t format;
    uint32_t lmdb;     /* Its major version times 1000, plus its minor version. */
    uint32_t platform; /* LMDB's pages depend on the word size and the byte order. */
    uint32_t page_size;
    struct file_label label;
    uint64_t length; /* Of the database, and so where the seal begins. */
    uint64_t anchor; /* The offset of the first key, which locates a mapping's other pointers. */
    struct hash tree;
    struct hash slack;
    struct extent *chunks; /* Those with pages of their own, in order. */
    size_t chunk_count;
};

/* With this build's format, LMDB and platform. */
struct seal seal_new(struct file_label label, uint32_t page_size);

/* With its footer. */
void seal_encode(struct buffer *buffer, const struct seal *seal);
/* Without its footer, whose hash has been checked. */
cairn_status seal_decode(struct seal *seal, struct arena *arena, const void *data, size_t size,
                         cairn_error *error);

/* CAIRN_UNSUPPORTED for a sound seal of another format, which is not damage. */
cairn_status seal_read(struct seal *seal, struct arena *arena, int fd, const char *path,
                       cairn_error *error);

/* These return 0 or an errno value. */
int seal_hash_tree(const struct seal *seal, int fd, struct hash *hash);
int seal_hash_slack(const struct seal *seal, int fd, struct hash *hash);

#endif
