#include "save/snapshot.h"

#include "base/workers.h"
#include "device/copier.h"
#include "kernels/copy.h"
#include "save/write.h"

enum { LONGEST_HOST_RUN = 8, ALIGNMENT = 64 };

enum action { COPY_ON_DEVICE, COPY_IN_HOST, HASH_ONLY };

/* Consecutive chunks of one shard, which one copy serves. */
struct run {
    enum action action;
    struct chunk_task *first;
    size_t count;
    size_t bytes;
    uint64_t offset; /* In the action's memory. */
};

struct snapshot {
    const struct write_job *job;
    struct snapshot_memory *memory;
    size_t first_on_device; /* Tasks before these two do not fit in the budgets. */
    size_t first_in_host;
    struct buffer runs;
    uint64_t host_size;
    struct copier copiers[MAX_WORKERS];
};

static uint64_t room_for(const struct chunk_task *task) {
    return round_up(task->size, ALIGNMENT);
}

static bool is_on_device(const struct snapshot *snapshot, const struct chunk_task *task) {
    const struct location *location = &task->local->entry->location;
    return location->memory == CAIRN_CUDA && location->device == snapshot->job->device;
}

static enum action action_for(const struct snapshot *snapshot, size_t index) {
    const struct chunk_task *task = &workload_tasks(snapshot->job->workload)[index];
    if (index >= snapshot->first_on_device && is_on_device(snapshot, task)) return COPY_ON_DEVICE;
    return task->stores ? COPY_IN_HOST : HASH_ONLY;
}

/* A device that has no memory to spare only makes the caller wait longer. */
static void place_on_device(struct snapshot *snapshot) {
    const struct write_job *job = snapshot->job;
    uint64_t budget = handle_options(job->handle)->device_staging_bytes;
    uint64_t size = 0;
    size_t first = workload_count(job->workload);
    for (; first > 0; first--) {
        const struct chunk_task *task = &workload_tasks(job->workload)[first - 1];
        uint64_t room = is_on_device(snapshot, task) ? room_for(task) : 0;
        if (room > budget - size) break;
        size += room;
    }
    cairn_error error;
    if (device_staging_reserve(&snapshot->memory->device, size, job->device, &error) != CAIRN_OK) {
        handle_warn(job->handle, "%s; the snapshot goes to host memory instead", error.message);
        first = workload_count(job->workload);
    }
    snapshot->first_on_device = first;
}

static void place_in_host(struct snapshot *snapshot) {
    const struct write_job *job = snapshot->job;
    uint64_t budget = handle_options(job->handle)->staging_bytes;
    size_t first = workload_count(job->workload);
    for (; first > 0; first--) {
        const struct chunk_task *task = &workload_tasks(job->workload)[first - 1];
        uint64_t room = action_for(snapshot, first - 1) == COPY_IN_HOST ? room_for(task) : 0;
        if (room > budget) break;
        budget -= room;
    }
    snapshot->first_in_host = first;
}

/* Runs in the host are short, so that all threads get some. */
static bool continues(const struct run *run, enum action action, const struct chunk_task *task) {
    const struct chunk_task *last = run->first + run->count - 1;
    bool may_grow =
        action == COPY_ON_DEVICE || (action == COPY_IN_HOST && run->count < LONGEST_HOST_RUN);
    return may_grow && run->action == action && task == last + 1 && task->local == last->local &&
           task->number == last->number + 1;
}

static cairn_status plan_runs(struct snapshot *snapshot, cairn_error *error) {
    const struct workload *workload = snapshot->job->workload;
    place_on_device(snapshot);
    place_in_host(snapshot);
    uint64_t used[HASH_ONLY + 1] = {0};
    struct run *run = NULL;
    for (size_t i = 0; i < workload_count(workload); i++) {
        struct chunk_task *task = &workload_tasks(workload)[i];
        enum action action = action_for(snapshot, i);
        if (action != COPY_ON_DEVICE && i < snapshot->first_in_host) continue;
        if (run == NULL || !continues(run, action, task)) {
            run = buffer_extend(&snapshot->runs, sizeof *run);
            if (run == NULL) return fail_memory(error);
            used[action] = round_up(used[action], ALIGNMENT);
            *run = (struct run){action, task, .offset = used[action]};
        }
        run->count++;
        run->bytes += task->size;
        used[action] += task->size;
    }
    snapshot->host_size = used[COPY_IN_HOST];
    return CAIRN_OK;
}

static cairn_status reserve_host_memory(const struct snapshot *snapshot, cairn_error *error) {
    const struct write_job *job = snapshot->job;
    struct staging *host = &snapshot->memory->host;
    cairn_status status = staging_reserve(host, snapshot->host_size, job->device, error);
    const char *warning = staging_take_warning(host);
    if (warning != NULL) handle_warn(job->handle, "%s", warning);
    return status == CAIRN_OK ? write_reserve_scratch(job, error) : status;
}

cairn_status snapshot_prepare(const struct write_job *job, struct snapshot_memory *memory,
                              cairn_error *error) {
    struct snapshot snapshot = {job, .memory = memory};
    cairn_status status = plan_runs(&snapshot, error);
    buffer_free(&snapshot.runs);
    /* Pinning would fault the pages in too, but on one thread. */
    if (status == CAIRN_OK)
        status = staging_reserve(&memory->host, snapshot.host_size, NO_DEVICE, error);
    if (status != CAIRN_OK) return status;
    staging_touch(&memory->host, handle_options(job->handle)->threads);
    return reserve_host_memory(&snapshot, error);
}

static cairn_status hash_task(struct snapshot *snapshot, unsigned worker, struct chunk_task *task,
                              cairn_error *error) {
    const struct location *from = &task->local->entry->location;
    uint8_t *data = location_in_host(from, task_offset(task));
    if (data == NULL) {
        struct copier *copier = &snapshot->copiers[worker];
        data = handle_scratch(snapshot->job->handle)->data + (size_t)worker * CHUNK_ROOM;
        cairn_status status = copier_read(copier, from, task_offset(task), data, task->size, error);
        if (status == CAIRN_OK) status = copier_wait(copier, error);
        if (status != CAIRN_OK) return status;
    }
    task->stored.metadata.hash = hash_bytes(data, task->size);
    task->hashed = true;
    return CAIRN_OK;
}

static cairn_status take_run(void *context, unsigned worker, size_t index, cairn_error *error) {
    struct snapshot *snapshot = context;
    const struct run *run = &buffer_items(&snapshot->runs, struct run)[index];
    struct chunk_task *task = run->first;
    if (run->action == HASH_ONLY) return hash_task(snapshot, worker, task, error);

    bool on_device = run->action == COPY_ON_DEVICE;
    uint8_t *to =
        (on_device ? snapshot->memory->device.data : snapshot->memory->host.data) + run->offset;
    for (size_t i = 0; i < run->count; i++) {
        task[i].staged = to + i * CHUNK_SIZE;
        task[i].staged_on_device = on_device;
    }
    struct copier *copier = &snapshot->copiers[worker];
    const struct location *from = &task->local->entry->location;
    if (on_device)
        return copier_read_on_device(copier, from, task_offset(task), to, run->bytes, error);
    if (from->memory != CAIRN_HOST)
        return copier_read(copier, from, task_offset(task), to, run->bytes, error);
    copy_streaming(to, from->data + task_offset(task), run->bytes);
    return CAIRN_OK;
}

cairn_status snapshot_take(const struct write_job *job, struct snapshot_memory *memory,
                           cairn_error *error) {
    unsigned threads = handle_options(job->handle)->threads;
    struct snapshot snapshot = {job, .memory = memory};
    cairn_status status = plan_runs(&snapshot, error);
    if (status == CAIRN_OK) status = reserve_host_memory(&snapshot, error);
    if (status == CAIRN_OK) {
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

void snapshot_memory_free(struct snapshot_memory *memory) {
    staging_free(&memory->host);
    device_staging_free(&memory->device);
}
