/* Reading a sealed file: an LMDB database that was written once, ends in a seal and never changes.
 *
 * LMDB is used only to walk the tree, once. Chunks are then read from the volume, which gives an
 * error where a mapping would give SIGBUS. */
#ifndef CAIRN_FORMAT_SEALED_READER_H
#define CAIRN_FORMAT_SEALED_READER_H

#include "format/record.h"
#include "format/seal.h"

struct sealed_file {
    struct arena arena;
    const struct volume *volume;
    struct file_id id;
    const char *path;           /* For messages. */
    struct volume_file *source; /* NULL after sealed_release_source(). */
    struct seal seal;
    struct record *records; /* Sorted by key. */
    size_t count;
};

/* Open the file that `expected` names, and check its seal and its tree. Its label must equal
 * `expected`, except where that has an id of 0. CAIRN_NOT_FOUND if there is no such file. Close it
 * whatever the status. */
cairn_status sealed_open(struct sealed_file *file, const struct volume *volume,
                         struct file_label expected, cairn_error *error);
/* The same for a draft, which stays the caller's and must outlive `file`. */
cairn_status sealed_open_draft(struct sealed_file *file, struct volume_file *draft,
                               struct file_label expected, cairn_error *error);
void sealed_close(struct sealed_file *file);

/* Turn readahead off, for a reader of a few chunks who would otherwise pay for megabytes more. */
void sealed_stop_readahead(const struct sealed_file *file);
/* Close the underlying file, to stay within the limit on descriptors. Each read then reopens it. */
void sealed_release_source(struct sealed_file *file);

/* NULL if there is no such key. */
const struct record *sealed_find(const struct sealed_file *file, const struct key *key);
/* Read a record's value and, unless `hash` is NULL, hash it. Threads may call this at once. */
cairn_status sealed_read(const struct sealed_file *file, const struct record *record, void *data,
                         struct hash *hash, cairn_error *error);
/* Let the page cache drop a chunk that is unlikely to be read again. */
void sealed_evict(const struct sealed_file *file, const struct record *record);

#endif
