/* A skeleton is an LMDB database in a memory file. It has the same pages at the same offsets as a
 * sealed file, except that the values of its large chunks are left as holes. This is the only code
 * that opens an LMDB database, so LMDB never reads or writes a volume.
 *
 * To write a file, LMDB builds the skeleton and Cairn copies its pages out. To read a file of
 * format 1, Cairn copies the checked pages in and LMDB lists the records.
 *
 * One thread uses a skeleton. Functions that return an int give 0, an errno value or an LMDB code.
 */
#ifndef CAIRN_FORMAT_SKELETON_H
#define CAIRN_FORMAT_SKELETON_H

#include "base/arena.h"
#include "format/record.h"

struct skeleton;

/* The text of a code. */
const char *skeleton_strerror(int code);
/* LMDB's major version times 1000, plus its minor version. */
uint32_t skeleton_lmdb_version(void);

/* Make one of `size` zero bytes. Free it whatever the result. */
int skeleton_new(uint64_t size, struct skeleton **skeleton);
/* NULL is allowed. */
void skeleton_free(struct skeleton *skeleton);
uint8_t *skeleton_bytes(const struct skeleton *skeleton);

/* List the records of a skeleton that was committed or filled in, in the order of their keys. Each
 * key and value points into skeleton_bytes(). `anchor` is the offset of the first key. */
int skeleton_list(struct skeleton *skeleton, uint64_t anchor, struct arena *arena,
                  struct record **records, size_t *count);

/* ---- Building -------------------------------------------------------------------------------- */

/* A large value has overflow pages of its own: a header, the value, and zeros to the page's end. */
enum { OVERFLOW_HEADER = sizeof(size_t) + 8 };

/* The size of a new database's pages, whatever that of the machine's. */
enum { SKELETON_PAGE = 4096 };

/* LMDB keeps a value in the tree only if two of them fit in a page. */
static inline bool value_is_large(size_t size) {
    return size >= SKELETON_PAGE / 2;
}

static inline size_t overflow_size(size_t value_size) {
    return round_up(OVERFLOW_HEADER + value_size, SKELETON_PAGE);
}

/* Fill in the header and the padding of the overflow pages that will lie at `offset`. */
void overflow_frame(uint8_t *pages, uint64_t offset, size_t value_size);

/* Make an empty database that can grow to `capacity` bytes. Free it whatever the result. Then call
 * the functions below in their order here, each as often as needed. */
int skeleton_begin(uint64_t capacity, struct skeleton **skeleton);

/* Add a key whose value may turn out to be large, with a placeholder. That allocates the tree's
 * pages now, so that the large values later get consecutive pages. `end` is where those begin. */
int skeleton_add_placeholder(struct skeleton *skeleton, const struct key *key, uint64_t *end);

/* Replace a placeholder by a hole for the large value at `record->offset`. EPROTO if LMDB puts it
 * elsewhere. */
int skeleton_reserve(struct skeleton *skeleton, const struct record *record);

/* Delete the keys that still have their placeholders. */
int skeleton_drop_placeholders(struct skeleton *skeleton);

/* Add a record with a new key, and copy its value. Ascending keys make the smallest tree. */
int skeleton_put(struct skeleton *skeleton, const struct record *record);

/* Commit a database of one or more records. Gives its length and the offset of its first key. */
int skeleton_commit(struct skeleton *skeleton, uint64_t *length, uint64_t *anchor);

#endif
