#include "save/segment_writer.h"

static bool goes_to(const struct chunk_task *task, enum file_kind kind) {
    return task->stores && task->destination == kind;
}

cairn_status segment_begin(const struct write_job *job, struct new_segments *segments,
                           enum file_kind kind, cairn_error *error) {
    const struct workload *workload = job->workload;
    const struct chunk_task *tasks = workload_tasks(workload);
    uint64_t bytes = 0;
    for (size_t i = 0; i < workload_count(workload); i++) {
        if (goes_to(&tasks[i], kind)) bytes += tasks[i].size;
    }
    if (kind == FILE_SEGMENT ? workload->stored_count == 0 : bytes == 0) return CAIRN_OK;
    cairn_status status =
        sealed_create(job->volume, write_job_label(job, kind), bytes, 2 * workload->stored_count,
                      &segments->by_kind[kind], error);
    for (size_t i = 0; i < workload_count(workload) && status == CAIRN_OK; i++) {
        if (!goes_to(&tasks[i], kind)) continue;
        struct key key;
        chunk_key(&key, RECORD_CHUNK, task_chunk(&tasks[i]), job->iteration);
        status = sealed_announce(segments->by_kind[kind], &key, tasks[i].size, error);
    }
    return status;
}

void segment_add(const struct write_job *job, struct sealed_batch *batch, struct chunk_task *task,
                 const void *record, size_t size) {
    struct key key;
    chunk_key(&key, RECORD_CHUNK, task_chunk(task), job->iteration);
    task->stored.metadata.home = write_job_label(job, task->destination).file;
    task->stored.metadata.iteration = job->iteration;
    sealed_batch_add(batch, &key, record, size);
}

static cairn_status put_metadata(const struct write_job *job, struct sealed_writer *segment,
                                 struct file_id file, size_t *count, cairn_error *error) {
    struct buffer metadata = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < workload_count(job->workload) && status == CAIRN_OK; i++) {
        const struct chunk_task *task = &workload_tasks(job->workload)[i];
        if (!task->stores) continue;
        if (file.kind != FILE_SEGMENT && !file_equal(task->stored.metadata.home, file)) continue;
        struct key key;
        chunk_key(&key, RECORD_METADATA, task_chunk(task), job->iteration);
        metadata.size = 0;
        chunk_metadata_encode(&metadata, &task->stored.metadata);
        status = buffer_status(&metadata, error);
        if (status == CAIRN_OK)
            status = sealed_put(segment, &key, metadata.data, metadata.size, error);
        ++*count;
    }
    buffer_free(&metadata);
    return status;
}

static cairn_status finish(struct write_job *job, struct sealed_writer *segment,
                           struct file_id file, cairn_error *error) {
    size_t count = 0;
    cairn_status status = put_metadata(job, segment, file, &count, error);
    if (status != CAIRN_OK || count == 0) return status;
    /* The slot's own is in the bundle already, since it must be the first. */
    if (file.kind != FILE_SEGMENT) put_bytes(&job->bundle, &file, sizeof file);
    uint64_t size = 0;
    struct volume_file *draft = NULL;
    status = sealed_finish(segment, &draft, &size, error);
    job->file_bytes += size;
    /* Whatever went through the page cache would only crowd out the trainer's data. */
    if (status == CAIRN_OK) volume_hint(draft, HINT_EVICT, 0, 0);
    if (status == CAIRN_OK) status = volume_publish(draft, PUBLISH_REPLACE, error);
    volume_close_file(draft);
    return status;
}

cairn_status segments_finish(struct write_job *job, const struct new_segments *segments,
                             cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t kind = LAST_SEGMENT_KIND; kind >= FILE_SEGMENT && status == CAIRN_OK; kind--) {
        if (segments->by_kind[kind] == NULL) continue;
        status = finish(job, segments->by_kind[kind], write_job_label(job, kind).file, error);
    }
    return status;
}

void segments_free(struct new_segments *segments) {
    for (size_t kind = 0; kind <= LAST_SEGMENT_KIND; kind++)
        sealed_writer_free(segments->by_kind[kind]);
}
