/* A save reuses a chunk that equals the parent version's. It can do that in two ways.
 *
 * A reference leaves the bytes in their old segment, which must then stay on disk whole. So one is
 * made only if at least half of that segment is reused. Other unchanged chunks are copied to a kept
 * segment, which later saves can refer to whole. That bounds waste without compaction. */
#ifndef CAIRN_SAVE_REUSE_H
#define CAIRN_SAVE_REUSE_H

#include "format/sealed_writer.h"
#include "save/write_job.h"

/* Local. For each chunk that equals the parent's, choose between a reference and a new home, and
 * add the segments that these chunks end up in to the job's bundle. */
cairn_status place_unchanged_chunks(struct write_job *job, struct sealed_writer *segment,
                                    cairn_error *error);

#endif
