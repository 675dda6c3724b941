/* Writing a sealed file (see seal.h).
 *
 * Large chunks go straight to the draft, in batches, from any threads. All other records wait in
 * memory. At the end LMDB builds the tree around the chunks in a skeleton (see skeleton.h), and the
 * tree and the seal are written.
 *
 * A file has this order: the head (LMDB's meta pages and the tree of the large chunks' keys), the
 * large chunks, the rest of the tree, and the seal. The chunks are written first, in ascending
 * order but for threads that overtake each other. No byte is written twice, and none is read back.
 *
 * One thread makes all the calls, except those for batches. */
#ifndef CAIRN_FORMAT_SEALED_WRITER_H
#define CAIRN_FORMAT_SEALED_WRITER_H

#include "format/seal.h"

struct sealed_writer;

/* Begin a draft of the file that `label` names, which will get at most this many bytes and records.
 * Free the writer whatever the status. */
cairn_status sealed_create(struct volume *volume, struct file_label label, uint64_t bytes,
                           uint64_t records, struct sealed_writer **writer, cairn_error *error);

/* Add a record with a new key. Its value is copied, and becomes part of the tree. */
cairn_status sealed_put(struct sealed_writer *writer, const struct key *key, const void *data,
                        size_t size, cairn_error *error);

/* Announce a chunk of up to `size` bytes that a batch may add. All are announced before the first
 * batch is written. One that is never added leaves no record. */
cairn_status sealed_announce(struct sealed_writer *writer, const struct key *key, size_t size,
                             cairn_error *error);

/* A batch is the chunks that one thread sends to the draft in one write. Zero it and set `pages`.
 */
struct sealed_batch {
    uint8_t *pages; /* Aligned to VOLUME_BLOCK, with sealed_batch_space() for each chunk. */
    size_t used;
    struct buffer large; /* The keys and sizes of the chunks in `pages`. */
    struct buffer small; /* The keys and values of those that belong in the tree. */
};

/* The most that a chunk takes of a batch's pages. */
size_t sealed_batch_space(size_t size);

/* Where a chunk's bytes will lie, if the chunks before it take `space`. A caller that produces the
 * bytes there saves a copy. */
uint8_t *sealed_batch_place(const struct sealed_batch *batch, size_t space);

/* Add an announced chunk. `data` may lie in the batch's pages, at or after its place. */
void sealed_batch_add(struct sealed_batch *batch, const struct key *key, const void *data,
                      size_t size);

/* Write the batch, and leave it empty. */
cairn_status sealed_batch_write(struct sealed_writer *writer, struct sealed_batch *batch,
                                cairn_error *error);
void sealed_batch_free(struct sealed_batch *batch);

/* Seal and flush a file of one or more records, and give its size. The draft becomes the caller's,
 * to publish and close. */
cairn_status sealed_finish(struct sealed_writer *writer, struct volume_file **draft, uint64_t *size,
                           cairn_error *error);

/* Removes the draft unless it was finished. NULL is allowed. */
void sealed_writer_free(struct sealed_writer *writer);

#endif
