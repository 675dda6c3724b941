#include "save/segment_writer.h"

cairn_status segment_announce(const struct write_job *job, struct sealed_writer *segment,
                              const struct chunk_task *task, cairn_error *error) {
    struct key key;
    chunk_key(&key, RECORD_CHUNK, task_chunk(task), job->iteration);
    return sealed_announce(segment, &key, task->size, error);
}

void segment_add(const struct write_job *job, enum file_kind kind, struct sealed_batch *batch,
                 struct chunk_task *task, const void *record, size_t size) {
    struct key key;
    chunk_key(&key, RECORD_CHUNK, task_chunk(task), job->iteration);
    task->stored.metadata.home = write_job_label(job, kind).file;
    task->stored.metadata.iteration = job->iteration;
    sealed_batch_add(batch, &key, record, size);
}

cairn_status segment_finish(struct write_job *job, struct sealed_writer *segment,
                            enum file_kind kind, cairn_error *error) {
    struct file_id file = write_job_label(job, kind).file;
    struct buffer metadata = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < workload_count(job->workload) && status == CAIRN_OK; i++) {
        const struct chunk_task *task = &workload_tasks(job->workload)[i];
        if (!task->stores) continue;
        if (kind == FILE_KEPT && !file_equal(task->stored.metadata.home, file)) continue;
        struct key key;
        chunk_key(&key, RECORD_METADATA, task_chunk(task), job->iteration);
        metadata.size = 0;
        chunk_metadata_encode(&metadata, &task->stored.metadata);
        status = buffer_status(&metadata, error);
        if (status == CAIRN_OK)
            status = sealed_put(segment, &key, metadata.data, metadata.size, error);
    }
    buffer_free(&metadata);
    uint64_t size = 0;
    struct volume_file *draft = NULL;
    if (status == CAIRN_OK) status = sealed_finish(segment, &draft, &size, error);
    job->file_bytes += size;
    /* Whatever went through the page cache would only crowd out the trainer's data. */
    if (status == CAIRN_OK) volume_hint(draft, HINT_EVICT, 0, 0);
    if (status == CAIRN_OK) status = volume_publish(draft, PUBLISH_REPLACE, error);
    volume_close_file(draft);
    return status;
}
