/* A save reuses a chunk that equals the parent version's. It can do that in two ways.
 *
 * A reference leaves the bytes in their old segment, which must then stay on disk whole. So one is
 * made only if at least half of that segment is reused. Other unchanged chunks are copied to a kept
 * segment, which later saves can refer to whole. That bounds waste without compaction.
 *
 * A segment that a chain of deltas passes through is always referred to (see delta_plan.h). */
#ifndef CAIRN_SAVE_REUSE_H
#define CAIRN_SAVE_REUSE_H

#include "save/segment_writer.h"

/* Local. For each chunk that equals the parent's, choose between a reference and a new home, and
 * add the old segments that the version refers to to the job's bundle. */
cairn_status place_unchanged_chunks(struct write_job *job, struct new_segments *segments,
                                    cairn_error *error);

#endif
