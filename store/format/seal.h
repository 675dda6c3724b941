/* A sealed file is an LMDB database that is written once and never changes. Its seal is a trailer
 * after LMDB's last page, with the file's identity, its checksums and a directory of its records.
 *
 * The database's bytes are of three kinds, and each kind has its own checksum:
 *
 *   large chunks  Chunk values that have pages of their own. Their metadata has their hashes.
 *   slack         The rest of those pages: LMDB's header and the padding.
 *   tree          All other pages.
 *
 * docs/format.md gives the encoding. */
#ifndef CAIRN_FORMAT_SEAL_H
#define CAIRN_FORMAT_SEAL_H

#include "format/record.h"
#include "model/file.h"
#include "volume/volume.h"

/* The format that is written. All earlier ones are read. */
enum { FORMAT_VERSION = 2 };

/* Which file of which store this is. Twins are equal byte for byte, so both are labelled twin a. */
struct file_label {
    struct hash store;
    struct file_id file;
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
    struct extent *chunks; /* The large ones, by offset. */
    size_t chunk_count;
    /* The directory, sorted by key. Only metadata records have their `data` in it. A seal of format
     * 1 has no directory. */
    struct record *records;
    size_t record_count;
};

/* With this build's format, LMDB and platform. */
struct seal seal_new(struct file_label label, uint32_t page_size);

/* Append the seal, with its footer. */
void seal_encode(struct buffer *buffer, const struct seal *seal);
/* Decode the body of a seal of `seal->format`, whose hash has been checked. The records point into
 * `data`. */
cairn_status seal_decode(struct seal *seal, struct arena *arena, const void *data, size_t size,
                         cairn_error *error);

/* Read and check a file's seal, in at most two reads. CAIRN_UNSUPPORTED for a sound seal of a later
 * format, which is not damage. */
cairn_status seal_read(struct seal *seal, struct arena *arena, const struct volume_file *file,
                       cairn_error *error);

/* The whole pages that a large chunk lies in. */
struct extent seal_chunk_pages(const struct seal *seal, struct extent chunk);
/* The tree's range before large chunk `index`, or with `chunk_count`, after the last. */
struct extent seal_tree_range(const struct seal *seal, size_t index);

/* The hash of the tree of a database in memory. */
struct hash seal_hash_tree(const struct seal *seal, const uint8_t *database);
/* The same for a file, which is read in steps. */
cairn_status seal_hash_file_tree(const struct seal *seal, const struct volume_file *file,
                                 struct hash *hash, cairn_error *error);

/* The hashes of the slack before and after one large chunk. */
struct chunk_slack {
    struct hash before;
    struct hash after;
};

/* `pages` has the content of seal_chunk_pages(). */
struct chunk_slack seal_chunk_slack(const struct seal *seal, struct extent chunk,
                                    const uint8_t *pages);
/* The hash of all slack, given that of each large chunk. */
struct hash seal_hash_slack(const struct seal *seal, const struct chunk_slack *slack);

#endif
