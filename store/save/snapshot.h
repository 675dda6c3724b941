/* A snapshot is a copy of a workload in staging memory. Taking it is the part of an asynchronous
 * save that the caller waits for. The options give two budgets for it, and the tasks are placed
 * from the last to the first:
 *
 *   on the device  Tasks whose bytes are on the job's device. Writing later copies them to the
 * host. in the host    Other tasks that store. Those that only hash are hashed at once, and take no
 * room. nowhere        Tasks beyond both budgets. They are written first, from the caller's memory.
 *
 * All of it is local. */
#ifndef CAIRN_SAVE_SNAPSHOT_H
#define CAIRN_SAVE_SNAPSHOT_H

#include "save/write_job.h"

/* It is kept from one save to the next. Zero is empty. */
struct snapshot_memory {
    struct staging host;
    struct device_staging device;
};

/* Allocate, touch and pin all the memory that a snapshot of this job and its writing will need.
 * Only the job's handle, workload and device are used. */
cairn_status snapshot_prepare(const struct write_job *job, struct snapshot_memory *memory,
                              cairn_error *error);

cairn_status snapshot_take(const struct write_job *job, struct snapshot_memory *memory,
                           cairn_error *error);

void snapshot_memory_free(struct snapshot_memory *memory);

#endif
