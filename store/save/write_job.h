/* A write job takes one rank's workload from its memory to sealed segments. All of it is local. */
#ifndef CAIRN_SAVE_WRITE_JOB_H
#define CAIRN_SAVE_WRITE_JOB_H

#include "handle/handle.h"
#include "save/workload.h"

struct write_job {
    /* Inputs. */
    struct handle *handle;
    struct volume *volume;
    struct hash store;
    struct workload *workload;
    uint64_t save_id;
    uint64_t iteration;
    uint32_t slot;
    int device;                    /* One that the state uses, or NO_DEVICE. */
    struct file_id parent_segment; /* This slot's in the parent version. Id 0 forbids reuse. */
    uint64_t parent_iteration;
    struct file_id earlier_segment; /* An ancestor's, for chunks that the parent lacks, or id 0. */
    uint64_t earlier_iteration;
    /* Optional. Called on any thread once the caller's tensors are no longer needed, unless writing
     * fails first. */
    void (*release)(void *context);
    void *context;
    /* Results. */
    struct buffer
        bundle; /* The segments that the chunks are in, as struct file_id. The caller frees it. */
    uint64_t file_bytes;
};

static inline struct file_label write_job_label(const struct write_job *job, enum file_kind kind) {
    struct file_id file = {job->save_id, job->slot, kind};
    return (struct file_label){job->store, file};
}

#endif
