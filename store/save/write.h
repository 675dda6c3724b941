/* Hashing, scanning and writing a workload. All of it is local. */
#ifndef CAIRN_SAVE_WRITE_H
#define CAIRN_SAVE_WRITE_H

#include "save/write_job.h"

/* The names of the new segments are durable once the volume is synced. */
cairn_status write_segments(struct write_job *job, cairn_error *error);

#endif
