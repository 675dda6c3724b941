/* The tasks are divided into batches, each of which goes to the disk in one write. A worker takes
 * each chunk of its batch through all steps while it is in the core's cache: hash, gather
 * statistics, encode (see chunk_encoder.h), and copy to the batch. There are more
 * workers than CPUs, so that some compute while others wait for the disk. */
#include "save/write.h"

#include <stdatomic.h>

#include "base/workers.h"
#include "device/copier.h"
#include "format/chain_prefetch.h"
#include "save/chunk_encoder.h"
#include "save/delta_plan.h"
#include "save/parent_chunk.h"
#include "save/reuse.h"
#include "save/segment_writer.h"

/* Disks take large writes faster, but a small save needs enough batches for all its threads. */
enum { LARGE_BATCH = 4 * CHUNK_ROOM, SMALLEST_FOR_LARGE_BATCHES = 64 << 20 };

struct write_worker {
    struct copier copier;
    struct chunk_encoder encoder;
    struct sealed_batch batch;
};

struct pipeline {
    struct write_job *job;
    struct new_segments segments;
    struct segment_cache parents;
    struct arena links;     /* Of the parents' chains. */
    struct buffer starts;   /* The first task of each batch, and then the number of tasks. */
    size_t first_batch;     /* Of those that the workers are given. */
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

static cairn_status plan_batches(struct pipeline *pipeline, cairn_error *error) {
    const struct workload *workload = pipeline->job->workload;
    size_t count = workload_count(workload);
    size_t space = batch_capacity(workload);
    for (size_t i = 0; i < count; i++) {
        const struct chunk_task *task = &workload_tasks(workload)[i];
        space += sealed_batch_space(task->size);
        if (space > batch_capacity(workload) || task->destination != task[-1].destination) {
            put_bytes(&pipeline->starts, &i, sizeof i);
            space = sealed_batch_space(task->size);
        }
        pipeline->progress.total += task->size;
    }
    put_bytes(&pipeline->starts, &count, sizeof count);
    return buffer_status(&pipeline->starts, error);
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

static cairn_status run_task(const struct write_job *job, struct write_worker *worker,
                             struct chunk_task *task, const uint8_t *content, cairn_error *error) {
    task->stored.metadata =
        (struct chunk_metadata){.hash = hash_bytes(content, task->size), .size = task->size};
    if (!task->stores) return CAIRN_OK;
    task->statistics = statistics_scan(task->local->tensor->spec.dtype, content, task->size);
    struct encoded_chunk encoded;
    cairn_status status = chunk_encode(&worker->encoder, task, content, &encoded, error);
    if (status == CAIRN_OK && encoded.record != NULL)
        segment_add(job, &worker->batch, task, encoded.record, encoded.size);
    return status;
}

static void release_caller(const struct write_job *job) {
    if (job->release != NULL) job->release(job->context);
}

static cairn_status run_batch(void *context, unsigned number, size_t index, cairn_error *error) {
    struct pipeline *pipeline = context;
    struct write_worker *worker = &pipeline->workers[number];
    const size_t *starts = buffer_items(&pipeline->starts, size_t) + pipeline->first_batch;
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
        if (!task->hashed) status = run_task(pipeline->job, worker, task, content, error);
        space += sealed_batch_space(task->size);
        bytes += task->size;
        borrowed += task_borrows(task);
    }
    if (status != CAIRN_OK) return status;
    if (borrowed > 0 && atomic_fetch_sub(&pipeline->borrowed, borrowed) == borrowed) {
        release_caller(pipeline->job);
    }
    struct sealed_writer *segment = pipeline->segments.by_kind[tasks->destination];
    if (segment != NULL) status = sealed_batch_write(segment, &worker->batch, error);
    if (status == CAIRN_OK) progress_add(&pipeline->progress, bytes);
    return status;
}

/* Prefetch the parents' deltas for the next batches, at least one. Returns how many those are. */
static size_t prefetch_parents(const struct pipeline *pipeline, struct chain_prefetch *prefetch) {
    const struct write_job *job = pipeline->job;
    const size_t *starts = buffer_items(&pipeline->starts, size_t);
    size_t batches = buffer_count(&pipeline->starts, size_t) - 1;
    size_t end = pipeline->first_batch;
    for (; end < batches && !chain_prefetch_is_full(prefetch); end++) {
        for (size_t i = starts[end]; i < starts[end + 1]; i++) {
            const struct chunk_task *task = &workload_tasks(job->workload)[i];
            if (task->delta_use != DELTA_NONE) chain_prefetch_add(prefetch, &task->parent);
        }
    }
    chain_prefetch_run(prefetch, handle_options(job->handle)->threads);
    return end - pipeline->first_batch;
}

static cairn_status run_batches(struct pipeline *pipeline, cairn_error *error) {
    const struct write_job *job = pipeline->job;
    struct work work = {0, handle_options(job->handle)->threads, pipeline, run_batch,
                        (unsigned)worker_count(job)};
    cairn_status status = CAIRN_OK;
    while (pipeline->first_batch + 1 < buffer_count(&pipeline->starts, size_t) &&
           status == CAIRN_OK) {
        struct chain_prefetch prefetch = {0};
        work.count = prefetch_parents(pipeline, &prefetch);
        status = work_run(&work, error);
        chain_prefetch_clear(&prefetch);
        pipeline->first_batch += work.count;
    }
    return status;
}

static cairn_status run_pipeline(struct pipeline *pipeline, cairn_error *error) {
    const struct write_job *job = pipeline->job;
    cairn_status status = write_reserve_scratch(job, error);
    if (status != CAIRN_OK) return status;
    size_t workers = worker_count(job);
    /* Areas of one kind lie together, so that a kind that is never used costs no memory. */
    uint8_t *pages = handle_scratch(job->handle)->data;
    uint8_t *rooms = pages + workers * batch_capacity(job->workload);
    for (size_t i = 0; i < workers; i++) {
        pipeline->workers[i].batch.pages = pages + i * batch_capacity(job->workload);
        pipeline->workers[i].encoder =
            (struct chunk_encoder){job, &pipeline->parents, rooms + i * CHUNK_ROOM,
                                   .content_room = rooms + (workers + i) * CHUNK_ROOM};
    }
    status = run_batches(pipeline, error);
    const cairn_error *damage = NULL;
    for (struct write_worker *own = pipeline->workers; own < pipeline->workers + workers; own++) {
        if (own->encoder.damage.status != CAIRN_OK) damage = &own->encoder.damage;
        copier_free(&own->copier);
        chunk_encoder_free(&own->encoder);
        sealed_batch_free(&own->batch);
    }
    if (damage != NULL) parent_chunk_warn(job, damage);
    return status;
}

static cairn_status begin_segments(struct pipeline *pipeline, cairn_error *error) {
    static const enum file_kind kinds[] = {FILE_SEGMENT, FILE_WIDE, FILE_WHOLE};
    struct write_job *job = pipeline->job;
    struct file_id own = write_job_label(job, FILE_SEGMENT).file;
    if (job->workload->stored_count > 0) put_bytes(&job->bundle, &own, sizeof own);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds && status == CAIRN_OK; i++)
        status = segment_begin(job, &pipeline->segments, kinds[i], error);
    return status;
}

cairn_status write_segments(struct write_job *job, cairn_error *error) {
    struct pipeline pipeline = {.job = job, .progress.handle = job->handle};
    for (size_t i = 0; i < workload_count(job->workload); i++)
        pipeline.borrowed += task_borrows(&workload_tasks(job->workload)[i]);
    if (pipeline.borrowed == 0) release_caller(job);
    segment_cache_begin(&pipeline.parents, job->store);
    cairn_status status = handle_options(job->handle)->delta
                              ? delta_plan(job, &pipeline.parents, &pipeline.links, error)
                              : CAIRN_OK;
    if (status == CAIRN_OK) status = plan_batches(&pipeline, error);
    if (status == CAIRN_OK) status = begin_segments(&pipeline, error);
    if (status == CAIRN_OK) status = run_pipeline(&pipeline, error);
    if (status == CAIRN_OK) status = place_unchanged_chunks(job, &pipeline.segments, error);
    if (status == CAIRN_OK) status = segments_finish(job, &pipeline.segments, error);
    segments_free(&pipeline.segments);
    segment_cache_end(&pipeline.parents);
    arena_free(&pipeline.links);
    buffer_free(&pipeline.starts);
    return status == CAIRN_OK ? buffer_status(&job->bundle, error) : status;
}
