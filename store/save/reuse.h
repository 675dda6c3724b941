/* Where unchanged chunks live. A reference keeps its whole segment on disk, so one is made only if
 * at least half of that segment is reused. Other unchanged chunks move to a segment of their own,
 * which later saves reuse whole. That bounds waste with no compaction. */
#ifndef CAIRN_SAVE_REUSE_H
#define CAIRN_SAVE_REUSE_H

#include "format/sealed_writer.h"
#include "save/write_job.h"

/* Local. For each chunk that equals the parent's, choose between a reference and a new home, and
 * add the segments that these chunks end up in to the job's bundle. */
cairn_status place_unchanged_chunks(struct write_job *job, struct sealed_writer *segment,
                                    cairn_error *error);

#endif
