/* The seal: a trailer after LMDB's last page, with the checksums and the identity of a file.
 *
 * LMDB has no checksums, and crashes or misreads on a damaged page, so it is given no file whose
 * seal has not been checked. A file's bytes are of three kinds:
 *
 *   chunks  Chunk values that have pages of their own. Each has its own hash, checked at each read.
 *   slack   The rest of those pages. Only a full check reads it.
 *   tree    All other pages. They are checked whenever the file is opened. */
#ifndef CAIRN_FORMAT_SEAL_H
#define CAIRN_FORMAT_SEAL_H

#include "model/file.h"
#include "volume/volume.h"

enum { FORMAT_VERSION = 1 };

/* Which file of which store this is. Twins are equal byte for byte, so both are labelled as twin a.
 */
struct file_label {
    struct hash store;
    struct file_id file;
};

struct extent {
    uint64_t offset;
    uint64_t size;
};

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

/* Append the seal, with its footer. */
void seal_encode(struct buffer *buffer, const struct seal *seal);
/* Decode a seal without its footer, whose hash has been checked. */
cairn_status seal_decode(struct seal *seal, struct arena *arena, const void *data, size_t size,
                         cairn_error *error);

/* CAIRN_UNSUPPORTED for a sound seal of another format, which is not damage. */
cairn_status seal_read(struct seal *seal, struct arena *arena, const struct volume_file *file,
                       cairn_error *error);

cairn_status seal_hash_tree(const struct seal *seal, const struct volume_file *file,
                            struct hash *hash, cairn_error *error);
cairn_status seal_hash_slack(const struct seal *seal, const struct volume_file *file,
                             struct hash *hash, cairn_error *error);

#endif
