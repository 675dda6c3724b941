/* The pipeline. Workers fetch, hash, scan, compare and compress a batch of chunks while it is in
 * cache; the calling thread, which owns LMDB's transaction, stores the batches in order; and the
 * disk writes back behind it. */
#include "save/write.h"

#include "base/numbers.h"
#include "base/workers.h"
#include "device/copier.h"
#include "format/segment_cache.h"
#include "kernels/codec.h"
#include "kernels/dtype.h"
#include "save/reuse.h"
#include "save/segment_writer.h"

enum { MOST_IN_BATCH = 1024 };

struct worker {
    struct copier copier;
    struct chunk_reader reader;
    struct codec *codec;
    uint8_t *parent_chunk;
};

struct pipeline {
    struct write_job *job;
    struct sealed_writer *segment;
    struct segment_cache cache;
    struct buffer starts; /* The first task of each batch, and then the number of tasks. */
    size_t window;
    uint8_t *ring;   /* For each batch in the window, room to fetch it and room to compress it. */
    size_t borrowed; /* How many tasks, from the first, must be done before `release`. */
    struct progress progress;
    struct worker workers[MAX_WORKERS];
};

struct batch {
    struct chunk_task *tasks;
    size_t count;
    uint8_t *fetched;
    uint8_t *packed;
};

static struct batch batch_at(const struct pipeline *pipeline, size_t index) {
    const size_t *starts = buffer_items(&pipeline->starts, size_t);
    uint8_t *room = pipeline->ring + index % pipeline->window * 2 * CHUNK_ROOM;
    return (struct batch){workload_tasks(pipeline->job->workload) + starts[index],
                          starts[index + 1] - starts[index], room, room + CHUNK_ROOM};
}

static void cut_batches(struct pipeline *pipeline) {
    const struct workload *workload = pipeline->job->workload;
    size_t count = workload_count(workload);
    size_t bytes = 0;
    for (size_t i = 0, start = 0; i < count; i++) {
        const struct chunk_task *task = &workload_tasks(workload)[i];
        if (i == 0 || bytes + task->size > CHUNK_SIZE || i - start == MOST_IN_BATCH) {
            put_bytes(&pipeline->starts, &i, sizeof i);
            start = i;
            bytes = 0;
        }
        bytes += task->size;
        pipeline->progress.total += task->size;
        if (task->staged == NULL && !task->hashed) pipeline->borrowed = i + 1;
    }
    put_bytes(&pipeline->starts, &count, sizeof count);
}

/* Point each task's `record` at its content in host memory. */
static cairn_status fetch(struct worker *worker, struct batch batch, cairn_error *error) {
    for (struct chunk_task *task = batch.tasks; task < batch.tasks + batch.count; task++) {
        const struct location *from = &task->local->entry->location;
        if (task->hashed) continue;
        task->record_size = task->size;
        task->record = task->staged;
        if (task->record == NULL) task->record = location_in_host(from, task_offset(task));
        if (task->record != NULL) continue;
        task->record = batch.fetched;
        cairn_status status =
            copier_read(&worker->copier, from, task_offset(task), batch.fetched, task->size, error);
        if (status != CAIRN_OK) return status;
        batch.fetched += task->size;
    }
    return copier_wait(&worker->copier, error);
}

/* Equal hashes do not prove equal bytes, and reading the old chunk also keeps the new version from
 * inheriting a rotten one. Any failure here only means that the chunk is written again. */
static bool equals_parent(struct pipeline *pipeline, struct worker *worker,
                          struct chunk_task *task) {
    const struct write_job *job = pipeline->job;
    struct stored_chunk old;
    cairn_error ignored;
    if (job->parent_segment.id == 0 ||
        segment_cache_find(&pipeline->cache, job->volume, job->parent_segment, task_chunk(task),
                           job->parent_iteration, &old, &ignored) != CAIRN_OK) {
        return false;
    }
    if (old.metadata.size != task->size ||
        !hash_equal(old.metadata.hash, task->stored.metadata.hash)) {
        /* The new chunk takes the old one's pages, so that saves do not crowd out the cache. */
        sealed_evict(old.segment, old.record);
        return false;
    }
    if (handle_options(job->handle)->reuse == CAIRN_REUSE_EQUAL_BYTES) {
        handle_count_read(job->handle, old.record->size);
        if (!chunk_equals(&old, &worker->reader, task->record, worker->parent_chunk)) return false;
    }
    task->stored = old;
    return true;
}

static cairn_status compress(struct worker *worker, struct chunk_task *task, uint8_t *packed,
                             cairn_error *error) {
    if (worker->codec == NULL) worker->codec = codec_new(CHUNK_SIZE);
    if (worker->codec == NULL) return fail_memory(error);
    unsigned word = dtype_word_size(task->local->tensor->spec.dtype);
    size_t size = codec_compress(worker->codec, word, task->record, task->size, packed);
    if (size == 0) return CAIRN_OK;
    task->record = packed;
    task->record_size = (uint32_t)size;
    task->stored.metadata.codec = CODEC_ZSTD;
    task->stored.metadata.stored_hash = hash_bytes(packed, size);
    return CAIRN_OK;
}

static cairn_status prepare(void *context, unsigned number, size_t index, cairn_error *error) {
    struct pipeline *pipeline = context;
    struct worker *worker = &pipeline->workers[number];
    struct batch batch = batch_at(pipeline, index);
    cairn_status status = fetch(worker, batch, error);
    for (size_t i = 0; i < batch.count && status == CAIRN_OK; i++) {
        struct chunk_task *task = &batch.tasks[i];
        if (task->hashed) continue;
        struct hash hash = hash_bytes(task->record, task->size);
        task->stored.metadata =
            (struct chunk_metadata){.hash = hash, .stored_hash = hash, .size = task->size};
        if (!task->stores) continue;
        task->statistics =
            statistics_scan(task->local->tensor->spec.dtype, task->record, task->size);
        if (!equals_parent(pipeline, worker, task) &&
            handle_options(pipeline->job->handle)->compress) {
            status = compress(worker, task, batch.packed, error);
            batch.packed += task->size;
        }
    }
    return status;
}

static void release_if_done(struct pipeline *pipeline, size_t tasks_done) {
    const struct write_job *job = pipeline->job;
    if (job->release == NULL || tasks_done < pipeline->borrowed) return;
    job->release(job->context);
    pipeline->borrowed = SIZE_MAX;
}

static cairn_status store_batch(void *context, size_t index, cairn_error *error) {
    struct pipeline *pipeline = context;
    const struct write_job *job = pipeline->job;
    struct file_id home = write_job_label(job, FILE_SEGMENT).file;
    struct batch batch = batch_at(pipeline, index);
    uint64_t bytes = 0;
    for (struct chunk_task *task = batch.tasks; task < batch.tasks + batch.count; task++) {
        bytes += task->size;
        if (!task->stores || task->stored.segment != NULL) continue;
        cairn_status status = put_chunk(pipeline->segment, home, job->iteration, task, error);
        if (status != CAIRN_OK) return status;
    }
    release_if_done(pipeline, buffer_items(&pipeline->starts, size_t)[index + 1]);
    progress_add(&pipeline->progress, bytes);
    return CAIRN_OK;
}

static cairn_status run_pipeline(struct pipeline *pipeline, cairn_error *error) {
    const struct write_job *job = pipeline->job;
    struct staging *scratch = handle_scratch(job->handle);
    size_t threads = handle_options(job->handle)->threads;
    pipeline->window = 2 * threads + 2;
    size_t size = (threads + 2 * pipeline->window) * CHUNK_ROOM;
    cairn_status status = staging_reserve(scratch, size, job->device, error);
    if (status != CAIRN_OK) return status;
    for (size_t i = 0; i < threads; i++) {
        pipeline->workers[i].parent_chunk = scratch->data + i * CHUNK_ROOM;
    }
    pipeline->ring = scratch->data + threads * CHUNK_ROOM;

    struct work work = {.count = buffer_count(&pipeline->starts, size_t) - 1,
                        .threads = (unsigned)threads,
                        .context = pipeline,
                        .run = prepare,
                        .finish = store_batch,
                        .window = pipeline->window};
    status = work_run(&work, error);
    for (size_t i = 0; i < threads; i++) {
        copier_free(&pipeline->workers[i].copier);
        chunk_reader_free(&pipeline->workers[i].reader);
        codec_free(pipeline->workers[i].codec);
    }
    return status;
}

cairn_status write_segments(struct write_job *job, cairn_error *error) {
    const struct workload *workload = job->workload;
    struct file_label label = write_job_label(job, FILE_SEGMENT);
    struct pipeline pipeline = {.job = job, .progress.handle = job->handle};
    segment_cache_begin(&pipeline.cache, label.store);
    cut_batches(&pipeline);
    cairn_status status = buffer_status(&pipeline.starts, error);
    release_if_done(&pipeline, 0);
    if (status == CAIRN_OK && workload->stored_count > 0) {
        put_bytes(&job->bundle, &label.file, sizeof label.file);
        status = sealed_create(job->volume, label, workload->stored_bytes,
                               2 * workload->stored_count, &pipeline.segment, error);
    }
    if (status == CAIRN_OK) status = run_pipeline(&pipeline, error);
    if (status == CAIRN_OK && pipeline.segment != NULL) {
        status = place_unchanged_chunks(job, pipeline.segment, error);
        if (status == CAIRN_OK) status = seal_segment(job, pipeline.segment, FILE_SEGMENT, error);
    }
    sealed_writer_free(pipeline.segment);
    segment_cache_end(&pipeline.cache);
    buffer_free(&pipeline.starts);
    return status == CAIRN_OK ? buffer_status(&job->bundle, error) : status;
}
