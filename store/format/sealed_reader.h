/* Reading a sealed file (see seal.h). Opening one lists its records, and reads the values of all
 * but its chunks. Chunks are read from the volume when they are needed, by any threads at once.
 *
 * A segment's records come from the directory in its seal. A file of format 1 has none, so its tree
 * is checked and then walked by LMDB. */
#ifndef CAIRN_FORMAT_SEALED_READER_H
#define CAIRN_FORMAT_SEALED_READER_H

#include "format/seal.h"

struct sealed_file {
    struct arena arena;
    const struct volume *volume;
    struct file_id id;
    const char *path;           /* For messages. */
    struct volume_file *source; /* NULL after sealed_release_source(). */
    struct seal seal;           /* With its records, whatever the format. */
};

/* Open the file that `expected` names, and check its seal. Its label must equal `expected`, except
 * where that has an id of 0. CAIRN_NOT_FOUND if there is no such file. Close it whatever the
 * status. */
cairn_status sealed_open(struct sealed_file *file, const struct volume *volume,
                         struct file_label expected, cairn_error *error);
/* The same for a draft, which stays the caller's and must outlive `file`. */
cairn_status sealed_open_draft(struct sealed_file *file, struct volume_file *draft,
                               struct file_label expected, cairn_error *error);
void sealed_close(struct sealed_file *file);

/* Close the underlying file, to stay within the limit on descriptors. Each read then reopens it. */
void sealed_release_source(struct sealed_file *file);

/* NULL if there is no such key. */
const struct record *sealed_find(const struct sealed_file *file, const struct key *key);

/* Check the tree against its hash. */
cairn_status sealed_check_tree(const struct sealed_file *file, cairn_error *error);

/* Pass a hint on to the volume. */
void sealed_hint(const struct sealed_file *file, enum volume_hint hint, struct extent range);
/* Whether the range seems to be in the page cache. */
bool sealed_is_cached(const struct sealed_file *file, struct extent range);

/* Read a record's value through the page cache, and hash it. */
cairn_status sealed_read(const struct sealed_file *file, const struct record *record, void *data,
                         struct hash *hash, cairn_error *error);

/* The whole blocks that a range lies in. */
static inline struct extent blocks_around(struct extent range) {
    uint64_t first = range.offset - range.offset % VOLUME_BLOCK;
    return (struct extent){first, round_up(extent_end(range), VOLUME_BLOCK) - first};
}

/* What a read does with blocks that are not in the page cache. Cached ones are always used. */
enum cache_policy {
    BYPASS_CACHE, /* Read them with direct I/O. */
    FILL_CACHE    /* Keep them, because other ranks on this host may read them too. */
};

/* Read whole blocks into memory that is aligned to VOLUME_BLOCK. */
cairn_status sealed_read_blocks(const struct sealed_file *file, struct extent blocks,
                                enum cache_policy policy, uint8_t *data, cairn_error *error);

#endif
