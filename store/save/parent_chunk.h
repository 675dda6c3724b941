/* A task's parent chunk is the same chunk of the version that the save continues from, as this slot
 * wrote it. A save may reuse it, or store a delta from it. All of it is local. */
#ifndef CAIRN_SAVE_PARENT_CHUNK_H
#define CAIRN_SAVE_PARENT_CHUNK_H

#include "save/write_job.h"

/* False if there is none of the task's size, or it cannot be found. Any thread may call it. */
bool parent_chunk_find(const struct write_job *job, struct segment_cache *parents,
                       const struct chunk_task *task, struct stored_chunk *found);

/* Tell the caller of damage that the save goes round by storing chunks whole. */
void parent_chunk_warn(const struct write_job *job, const cairn_error *damage);

#endif
