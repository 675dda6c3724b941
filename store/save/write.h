/* One rank's part of a save: from its memory to sealed segments. All of it is local. */
#ifndef CAIRN_SAVE_WRITE_H
#define CAIRN_SAVE_WRITE_H

#include "format/segment_cache.h"
#include "operations/store.h"

struct write_job {
    /* Given. */
    cairn_store *store;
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
    struct file_id file = {job->save_id, (uint32_t)job->store->group->rank, kind};
    return (struct file_label){job->store->catalog.store, file};
}

static inline const char *writing_directory(const struct write_job *job) {
    return job->store->directories[0].path;
}

/* Copy the last tasks that store, as many as the budget allows, and hash those that do not. */
cairn_status snapshot_take(struct write_job *job, cairn_error *error);

/* Hash, scan and write the share. The files' names are durable once the directory is synced. */
cairn_status write_segments(struct write_job *job, cairn_error *error);

/* For write_segments(): decide, for the chunks that equal the parent's, between a reference and a
 * new home, and add the segments that they end up in to the bundle. */
cairn_status place_unchanged_chunks(struct write_job *job, struct sealed_writer *segment,
                                    cairn_error *error);
cairn_status put_chunk(struct sealed_writer *segment, struct file_id home, uint64_t iteration,
                       struct chunk_task *task, cairn_error *error);
/* Add the facts of the tasks that store, or of those whose home this is, then seal and rename. */
cairn_status seal_segment(struct write_job *job, struct sealed_writer *segment, enum file_kind kind,
                          cairn_error *error);

#endif
