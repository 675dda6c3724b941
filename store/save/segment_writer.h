/* Putting a write job's chunks and their metadata into segments. All of it is local. */
#ifndef CAIRN_SAVE_SEGMENT_WRITER_H
#define CAIRN_SAVE_SEGMENT_WRITER_H

#include "format/sealed_writer.h"
#include "save/write_job.h"

/* The segments that a job is writing. Zero is empty. */
struct new_segments {
    struct sealed_writer *by_kind[LAST_SEGMENT_KIND + 1];
};

/* Begin the segment of that kind, for the tasks that have it as their `destination`. It is not
 * begun if there are none, unless it is the slot's own. */
cairn_status segment_begin(const struct write_job *job, struct new_segments *segments,
                           enum file_kind kind, cairn_error *error);

/* Add the task's record to a batch for its destination, which becomes its home. */
void segment_add(const struct write_job *job, struct sealed_batch *batch, struct chunk_task *task,
                 const void *record, size_t size);

/* Add the metadata, seal and publish the segments, and add them to the job's bundle. The slot's own
 * has the metadata of every task that stores. Any other has that of its records, and is left out if
 * it has none. */
cairn_status segments_finish(struct write_job *job, const struct new_segments *segments,
                             cairn_error *error);

void segments_free(struct new_segments *segments);

#endif
