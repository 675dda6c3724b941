/* Assembling the targets that lie in a file, such as an export's, from column shards.
 *
 * A piece of such a target is many short rows, and writing each to the file would cost a system
 * call. So the target is divided into bands, which are contiguous parts of it. A band is itself a
 * target in host memory. Once a load has filled it, it goes to the file in one write. All of it is
 * local. */
#ifndef CAIRN_LOAD_FILE_ASSEMBLY_H
#define CAIRN_LOAD_FILE_ASSEMBLY_H

#include "device/staging.h"
#include "load/bind.h"

/* Zero is empty. */
struct file_assembly {
    struct buffer targets; /* Pointers to those to assemble. The caller adds them. */
    size_t next_target;
    uint64_t next_element; /* The first of that target that no band has had. */
    struct staging memory;
    struct arena arena;
    struct buffer bands; /* The current ones, of struct band. */
};

struct band {
    struct target target;
    struct location destination;
    uint64_t size;
};

/* Whether the target should be assembled, given one of the shards that it is filled from. */
bool needs_assembly(const struct target *target, const struct shard *shard);

/* Replace the current bands by as many more as fit in bounded memory. There are none at the end. */
cairn_status file_assembly_next(struct file_assembly *assembly, cairn_error *error);
/* Write the current bands to their files. */
cairn_status file_assembly_write(const struct file_assembly *assembly, cairn_error *error);
void file_assembly_free(struct file_assembly *assembly);

#endif
