/* Writing takes each task of a write job (see write_job.h) through hashing and statistics, and puts
 * the chunks that have changed into a new segment. All of it is local. */
#ifndef CAIRN_SAVE_WRITE_H
#define CAIRN_SAVE_WRITE_H

#include "save/write_job.h"

/* Make handle_scratch() large enough for writing this job, and pin it for the job's device. It then
 * has at least CHUNK_ROOM bytes for each thread. */
cairn_status write_reserve_scratch(const struct write_job *job, cairn_error *error);

/* The names of the new segments are durable once the volume is synced. */
cairn_status write_segments(struct write_job *job, cairn_error *error);

#endif
