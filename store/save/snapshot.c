#include "save/snapshot.h"

#include "base/numbers.h"
#include "base/workers.h"
#include "device/copier.h"
#include "kernels/copy.h"

enum { LONGEST_RUN = 8, CACHE_LINE = 64 };

/* Tasks that one copy serves, or one that is only hashed. */
struct run {
    struct chunk_task *first;
    size_t count;
    size_t bytes;
    uint64_t place; /* In the staging memory. */
};

struct snapshot {
    struct buffer runs;
    uint8_t *staging;
    uint8_t *scratch;
    struct copier copiers[MAX_WORKERS];
};

static bool continues(const struct run *run, const struct chunk_task *task) {
    const struct chunk_task *last = run->first + run->count - 1;
    return run->count < LONGEST_RUN && last->stores && task->stores && task == last + 1 &&
           task->local == last->local && task->number == last->number + 1;
}

/* The tasks before the one returned are written from the caller's memory, ahead of the rest. */
static size_t first_to_stage(const struct workload *workload, uint64_t budget) {
    size_t first = workload_count(workload);
    for (; first > 0; first--) {
        const struct chunk_task *task = &workload_tasks(workload)[first - 1];
        uint64_t size = task->stores ? round_up(task->size, CACHE_LINE) : 0;
        if (size > budget) break;
        budget -= size;
    }
    return first;
}

/* Returns how much staging memory they take. */
static uint64_t find_runs(struct buffer *runs, const struct workload *workload, uint64_t budget) {
    uint64_t used = 0;
    struct run *run = NULL;
    for (size_t i = first_to_stage(workload, budget); i < workload_count(workload); i++) {
        struct chunk_task *task = &workload_tasks(workload)[i];
        if (run == NULL || !continues(run, task)) {
            run = buffer_extend(runs, sizeof *run);
            if (run == NULL) break;
            used = round_up(used, CACHE_LINE);
            *run = (struct run){.first = task, .place = used};
        }
        run->count++;
        run->bytes += task->size;
        if (task->stores) used += task->size;
    }
    return used;
}

static cairn_status take_run(void *context, unsigned worker, size_t index, cairn_error *error) {
    struct snapshot *snapshot = context;
    const struct run *run = &buffer_items(&snapshot->runs, struct run)[index];
    struct chunk_task *task = run->first;
    struct copier *copier = &snapshot->copiers[worker];
    const struct location *from = &task->local->entry->location;
    uint8_t *data = location_in_host(from, task_offset(task));
    if (task->stores) {
        uint8_t *to = snapshot->staging + run->place;
        for (size_t i = 0; i < run->count; i++) task[i].staged = to + i * CHUNK_SIZE;
        if (data == NULL)
            return copier_read(copier, from, task_offset(task), to, run->bytes, error);
        copy_streaming(to, data, run->bytes);
        return CAIRN_OK;
    }
    if (data == NULL) {
        data = snapshot->scratch + (size_t)worker * CHUNK_ROOM;
        cairn_status status = copier_read(copier, from, task_offset(task), data, task->size, error);
        if (status == CAIRN_OK) status = copier_wait(copier, error);
        if (status != CAIRN_OK) return status;
    }
    task->stored.metadata.hash = hash_bytes(data, task->size);
    task->hashed = true;
    return CAIRN_OK;
}

cairn_status snapshot_take(struct write_job *job, struct staging *staging, cairn_error *error) {
    struct staging *scratch = handle_scratch(job->handle);
    unsigned threads = handle_options(job->handle)->threads;
    struct snapshot snapshot = {0};
    uint64_t size =
        find_runs(&snapshot.runs, job->workload, handle_options(job->handle)->staging_bytes);
    cairn_status status = buffer_status(&snapshot.runs, error);
    if (status == CAIRN_OK) status = staging_reserve(staging, size, job->device, error);
    if (status == CAIRN_OK) {
        status = staging_reserve(scratch, (size_t)threads * CHUNK_ROOM, job->device, error);
    }
    if (status == CAIRN_OK) {
        snapshot.staging = staging->data;
        snapshot.scratch = scratch->data;
        struct work work = {buffer_count(&snapshot.runs, struct run), threads, &snapshot,
                            .run = take_run};
        status = work_run(&work, error);
    }
    for (unsigned i = 0; i < threads; i++) {
        if (status == CAIRN_OK) status = copier_wait(&snapshot.copiers[i], error);
        copier_free(&snapshot.copiers[i]);
    }
    buffer_free(&snapshot.runs);
    return status;
}
