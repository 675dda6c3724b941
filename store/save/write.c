/* The tasks are divided into batches, each of which goes to the disk in one write. A worker takes
 * each chunk of its batch through all steps while it is in the core's cache: hash, gather
 * statistics, compare with the parent version, compress, and copy to the batch. There are more
 * workers than CPUs, so that some compute while others wait for the disk. */
#include "save/write.h"

#include <stdatomic.h>

#include "base/workers.h"
#include "device/copier.h"
#include "format/segment_cache.h"
#include "kernels/codec.h"
#include "kernels/dtype.h"
#include "save/reuse.h"
#include "save/segment_writer.h"

/* Disks take large writes faster, but a small save needs enough batches for all its threads. */
enum { LARGE_BATCH = 4 * CHUNK_ROOM, SMALLEST_FOR_LARGE_BATCHES = 64 << 20 };

struct write_worker {
    struct copier copier;
    struct codec *codec;
    struct sealed_batch batch;
    uint8_t *record_room;  /* For the parent's record, or the compressed chunk. */
    uint8_t *content_room; /* For the parent's content, if its record is compressed. */
};

struct pipeline {
    struct write_job *job;
    struct sealed_writer *segment;
    struct segment_cache parents;
    struct buffer starts;   /* The first task of each batch, and then the number of tasks. */
    atomic_size_t borrowed; /* How many tasks still need the caller's memory. */
    struct progress progress;
    struct write_worker workers[MAX_WORKERS];
};

static size_t batch_capacity(const struct workload *workload) {
    return workload->stored_bytes >= SMALLEST_FOR_LARGE_BATCHES ? LARGE_BATCH : CHUNK_ROOM;
}

static size_t worker_count(const struct write_job *job) {
    return work_io_workers(handle_options(job->handle)->threads, job->workload->stored_bytes);
}

cairn_status write_reserve_scratch(const struct write_job *job, cairn_error *error) {
    struct staging *scratch = handle_scratch(job->handle);
    size_t size = worker_count(job) * (batch_capacity(job->workload) + 2 * CHUNK_ROOM);
    cairn_status status = staging_reserve(scratch, size, job->device, error);
    const char *warning = staging_take_warning(scratch);
    if (warning != NULL) handle_warn(job->handle, "%s", warning);
    return status;
}

static bool borrows(const struct chunk_task *task) {
    return task->staged == NULL && !task->hashed;
}

static void plan_batches(struct pipeline *pipeline) {
    const struct workload *workload = pipeline->job->workload;
    size_t count = workload_count(workload);
    size_t space = batch_capacity(workload);
    for (size_t i = 0; i < count; i++) {
        const struct chunk_task *task = &workload_tasks(workload)[i];
        space += sealed_batch_space(task->size);
        if (space > batch_capacity(workload)) {
            put_bytes(&pipeline->starts, &i, sizeof i);
            space = sealed_batch_space(task->size);
        }
        pipeline->progress.total += task->size;
        pipeline->borrowed += borrows(task);
    }
    put_bytes(&pipeline->starts, &count, sizeof count);
}

/* Copy the chunks that are on a device or in a file to their places in the batch's pages. */
static cairn_status fetch(struct write_worker *worker, const struct chunk_task *tasks, size_t count,
                          cairn_error *error) {
    size_t space = 0;
    for (const struct chunk_task *task = tasks; task < tasks + count; task++) {
        uint8_t *place = sealed_batch_place(&worker->batch, space);
        space += sealed_batch_space(task->size);
        struct location source = task_source(task);
        if (task->hashed || source.memory == CAIRN_HOST) continue;
        cairn_status status = copier_read(&worker->copier, &source, 0, place, task->size, error);
        if (status != CAIRN_OK) return status;
    }
    return copier_wait(&worker->copier, error);
}

/* Whether the stored chunk can be read and has this content. */
static bool has_content(struct write_worker *worker, const struct stored_chunk *chunk,
                        const uint8_t *content) {
    cairn_error ignored;
    const uint8_t *bytes = NULL;
    cairn_status status =
        chunk_read_record(chunk, BYPASS_CACHE, worker->record_room, &bytes, &ignored);
    /* For a plain chunk the comparison is check enough. */
    if (status == CAIRN_OK && chunk->metadata.codec != CODEC_PLAIN) {
        status = chunk_decode(chunk, bytes, &worker->codec, worker->content_room, &bytes, &ignored);
    }
    return status == CAIRN_OK && memcmp(bytes, content, chunk->metadata.size) == 0;
}

/* If the parent version has an equal chunk, make that the task's. Equal hashes do not prove equal
 * bytes, and reading the old chunk also keeps the new version from inheriting a damaged one. Any
 * failure here only means that the chunk is written again. */
static bool reuse_parent(struct pipeline *pipeline, struct write_worker *worker,
                         struct chunk_task *task, const uint8_t *content) {
    const struct write_job *job = pipeline->job;
    struct stored_chunk old;
    cairn_error ignored;
    if (job->parent_segment.id == 0 ||
        segment_cache_find(&pipeline->parents, job->volume, job->parent_segment, task_chunk(task),
                           job->parent_iteration, &old, &ignored) != CAIRN_OK ||
        old.metadata.size != task->size ||
        !hash_equal(old.metadata.hash, task->stored.metadata.hash)) {
        return false;
    }
    if (handle_options(job->handle)->reuse == CAIRN_REUSE_EQUAL_BYTES) {
        handle_count_read(job->handle, old.record->size);
        if (!has_content(worker, &old, content)) return false;
    }
    task->stored = old;
    return true;
}

static cairn_status add_to_batch(const struct write_job *job, struct write_worker *worker,
                                 struct chunk_task *task, const uint8_t *content,
                                 cairn_error *error) {
    size_t compressed = 0;
    if (handle_options(job->handle)->compress) {
        if (worker->codec == NULL) worker->codec = codec_new(CHUNK_SIZE);
        if (worker->codec == NULL) return fail_memory(error);
        unsigned word = dtype_word_size(task->local->tensor->spec.dtype);
        compressed = codec_compress(worker->codec, word, content, task->size, worker->record_room);
    }
    if (compressed == 0) {
        segment_add(job, FILE_SEGMENT, &worker->batch, task, content, task->size);
        return CAIRN_OK;
    }
    task->stored.metadata.codec = CODEC_ZSTD;
    task->stored.metadata.stored_hash = hash_bytes(worker->record_room, compressed);
    segment_add(job, FILE_SEGMENT, &worker->batch, task, worker->record_room, compressed);
    return CAIRN_OK;
}

static cairn_status run_task(struct pipeline *pipeline, struct write_worker *worker,
                             struct chunk_task *task, const uint8_t *content, cairn_error *error) {
    struct hash hash = hash_bytes(content, task->size);
    task->stored.metadata =
        (struct chunk_metadata){.hash = hash, .stored_hash = hash, .size = task->size};
    if (!task->stores) return CAIRN_OK;
    task->statistics = statistics_scan(task->local->tensor->spec.dtype, content, task->size);
    if (reuse_parent(pipeline, worker, task, content)) return CAIRN_OK;
    return add_to_batch(pipeline->job, worker, task, content, error);
}

static void release_caller(const struct write_job *job) {
    if (job->release != NULL) job->release(job->context);
}

static cairn_status run_batch(void *context, unsigned number, size_t index, cairn_error *error) {
    struct pipeline *pipeline = context;
    struct write_worker *worker = &pipeline->workers[number];
    const size_t *starts = buffer_items(&pipeline->starts, size_t);
    struct chunk_task *tasks = workload_tasks(pipeline->job->workload) + starts[index];
    size_t count = starts[index + 1] - starts[index];
    size_t space = 0;
    size_t bytes = 0;
    size_t borrowed = 0;
    cairn_status status = fetch(worker, tasks, count, error);
    for (struct chunk_task *task = tasks; task < tasks + count && status == CAIRN_OK; task++) {
        struct location source = task_source(task);
        const uint8_t *content = location_in_host(&source, 0);
        if (content == NULL) content = sealed_batch_place(&worker->batch, space);
        if (!task->hashed) status = run_task(pipeline, worker, task, content, error);
        space += sealed_batch_space(task->size);
        bytes += task->size;
        borrowed += borrows(task);
    }
    if (status != CAIRN_OK) return status;
    if (borrowed > 0 && atomic_fetch_sub(&pipeline->borrowed, borrowed) == borrowed) {
        release_caller(pipeline->job);
    }
    if (pipeline->segment != NULL) {
        status = sealed_batch_write(pipeline->segment, &worker->batch, error);
    }
    if (status == CAIRN_OK) progress_add(&pipeline->progress, bytes);
    return status;
}

static cairn_status run_pipeline(struct pipeline *pipeline, cairn_error *error) {
    const struct write_job *job = pipeline->job;
    cairn_status status = write_reserve_scratch(job, error);
    if (status != CAIRN_OK) return status;
    unsigned threads = handle_options(job->handle)->threads;
    size_t workers = worker_count(job);
    /* Areas of one kind lie together, so that a kind that is never used costs no memory. */
    uint8_t *pages = handle_scratch(job->handle)->data;
    uint8_t *rooms = pages + workers * batch_capacity(job->workload);
    for (size_t i = 0; i < workers; i++) {
        pipeline->workers[i].batch.pages = pages + i * batch_capacity(job->workload);
        pipeline->workers[i].record_room = rooms + i * CHUNK_ROOM;
        pipeline->workers[i].content_room = rooms + (workers + i) * CHUNK_ROOM;
    }
    struct work work = {buffer_count(&pipeline->starts, size_t) - 1, threads, pipeline, run_batch,
                        (unsigned)workers};
    status = work_run(&work, error);
    for (size_t i = 0; i < workers; i++) {
        copier_free(&pipeline->workers[i].copier);
        codec_free(pipeline->workers[i].codec);
        sealed_batch_free(&pipeline->workers[i].batch);
    }
    return status;
}

static cairn_status begin_segment(struct pipeline *pipeline, cairn_error *error) {
    struct write_job *job = pipeline->job;
    const struct workload *workload = job->workload;
    struct file_label label = write_job_label(job, FILE_SEGMENT);
    put_bytes(&job->bundle, &label.file, sizeof label.file);
    cairn_status status = sealed_create(job->volume, label, workload->stored_bytes,
                                        2 * workload->stored_count, &pipeline->segment, error);
    for (size_t i = 0; i < workload_count(workload) && status == CAIRN_OK; i++) {
        const struct chunk_task *task = &workload_tasks(workload)[i];
        if (task->stores) status = segment_announce(job, pipeline->segment, task, error);
    }
    return status;
}

cairn_status write_segments(struct write_job *job, cairn_error *error) {
    struct pipeline pipeline = {.job = job, .progress.handle = job->handle};
    segment_cache_begin(&pipeline.parents, job->store);
    plan_batches(&pipeline);
    if (pipeline.borrowed == 0) release_caller(job);
    cairn_status status = buffer_status(&pipeline.starts, error);
    if (status == CAIRN_OK && job->workload->stored_count > 0) {
        status = begin_segment(&pipeline, error);
    }
    if (status == CAIRN_OK) status = run_pipeline(&pipeline, error);
    if (status == CAIRN_OK && pipeline.segment != NULL) {
        status = place_unchanged_chunks(job, pipeline.segment, error);
        if (status == CAIRN_OK) status = segment_finish(job, pipeline.segment, FILE_SEGMENT, error);
    }
    sealed_writer_free(pipeline.segment);
    segment_cache_end(&pipeline.parents);
    buffer_free(&pipeline.starts);
    return status == CAIRN_OK ? buffer_status(&job->bundle, error) : status;
}
