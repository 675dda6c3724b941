/* A write job takes one rank's workload from its memory to sealed segments. All of it is local. */
#ifndef CAIRN_SAVE_WRITE_JOB_H
#define CAIRN_SAVE_WRITE_JOB_H

#include "handle/handle.h"
#include "save/workload.h"

struct write_job {
    /* Given. */
    struct handle *handle;
    struct volume *volume;
    struct hash store;
    struct workload *workload;
    uint64_t save_id;
    uint64_t iteration;
    int device;
    struct file_id parent_segment; /* To refer to, unless its id is 0. */
    uint64_t parent_iteration;
    /* Optional. Called once the caller's memory is no longer needed, unless writing fails first. */
    void (*release)(void *context);
    void *context;
    /* Found. */
    struct buffer bundle; /* Of struct file_id; the caller frees it. */
    uint64_t file_bytes;
};

static inline struct file_label write_job_label(const struct write_job *job, enum file_kind kind) {
    struct file_id file = {job->save_id, (uint32_t)handle_group(job->handle)->rank, kind};
    return (struct file_label){job->store, file};
}

#endif
