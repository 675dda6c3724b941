/* Putting a job's chunks and their metadata into a segment. All of it is local. */
#ifndef CAIRN_SAVE_SEGMENT_WRITER_H
#define CAIRN_SAVE_SEGMENT_WRITER_H

#include "format/sealed_writer.h"
#include "save/write_job.h"

/* Store the task's record, and make `home` its home. */
cairn_status put_chunk(struct sealed_writer *segment, struct file_id home, uint64_t iteration,
                       struct chunk_task *task, cairn_error *error);

/* Add the metadata of every task that stores (for FILE_KEPT, only of those whose home this is),
 * then seal and publish the segment. */
cairn_status seal_segment(struct write_job *job, struct sealed_writer *segment, enum file_kind kind,
                          cairn_error *error);

#endif
