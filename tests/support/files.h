/* Finding, copying and damaging a store's files, with no knowledge of what is in them. */
#ifndef TESTS_SUPPORT_FILES_H
#define TESTS_SUPPORT_FILES_H

#include <sys/types.h>

#include "support/rank.h"
#include "support/scratch.h"

/* Have rank 0 do something while the other ranks of the job wait. */
#define BETWEEN_CALLS(me, statement)      \
    do {                                  \
        test_barrier(me);                 \
        if ((me)->rank == 0) (statement); \
        test_barrier(me);                 \
    } while (0)

/* Make `to` a copy of `from`, or absent if that is. Files are linked, not copied: the library
 * replaces files but never changes one, and neither do the functions below. */
void snapshot(const char *from, const char *to);

/* Whether the two still hold the very same files. */
bool is_snapshot(const char *one, const char *other);
ino_t inode_of(const char *path);

/* The files under `path` whose names end so. Release the items with free(). */
test_files files_ending(const char *path, const char *ending);
size_t count_files(const char *path, const char *ending);
test_text nth_file(const char *path, const char *ending, size_t nth);

void flip_bit(const char *path, uint64_t bit);
void cut_file(const char *path, uint64_t length);

/* Cut every segment under `path` to nothing. */
void cut_segments(const char *path);

/* The segments under `path` that hold the start of that generation of a shard, uncompressed. */
test_files files_holding(const char *path, test_shard shard, uint64_t generation);
size_t count_copies(const char *path, test_shard shard, uint64_t generation);

/* Flip a bit of it in each of them. Returns the name of the first. */
test_text rot_shard(const char *path, test_shard shard, uint64_t generation);

#endif
