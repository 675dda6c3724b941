/* A snapshot is a copy of a workload in staging memory. Taking it is the part of an asynchronous
 * save that the caller waits for. */
#ifndef CAIRN_SAVE_SNAPSHOT_H
#define CAIRN_SAVE_SNAPSHOT_H

#include "save/write_job.h"

/* Local. Copy the last tasks that store into `staging`, as many as the budget allows, and hash the
 * tasks that do not store. */
cairn_status snapshot_take(struct write_job *job, struct staging *staging, cairn_error *error);

#endif
