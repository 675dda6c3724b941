/* Putting a write job's chunks and their metadata into a segment. All of it is local. */
#ifndef CAIRN_SAVE_SEGMENT_WRITER_H
#define CAIRN_SAVE_SEGMENT_WRITER_H

#include "format/sealed_writer.h"
#include "save/write_job.h"

/* sealed_announce() for the task's chunk. */
cairn_status segment_announce(const struct write_job *job, struct sealed_writer *segment,
                              const struct chunk_task *task, cairn_error *error);

/* Add the task's record to a batch for the job's segment of that kind, which becomes its home. */
void segment_add(const struct write_job *job, enum file_kind kind, struct sealed_batch *batch,
                 struct chunk_task *task, const void *record, size_t size);

/* Add the metadata of every task that stores (for FILE_KEPT, only of those whose home this is),
 * then seal and publish the segment. */
cairn_status segment_finish(struct write_job *job, struct sealed_writer *segment,
                            enum file_kind kind, cairn_error *error);

#endif
