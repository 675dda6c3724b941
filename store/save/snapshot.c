/* The part of an asynchronous save that its caller waits for. */
#include "base/numbers.h"
#include "kernels/stream_copy.h"
#include "base/workers.h"
#include "save/write.h"

enum { LONGEST_RUN = 8, CACHE_LINE = 64 };

/* Tasks that one copy serves, or one that is only hashed. */
struct run {
    struct task *first;
    size_t count;
    size_t bytes;
    uint64_t place; /* In the staging memory. */
};

struct snapshot {
    struct buffer runs;
    uint8_t *staging;
    uint8_t *scratch;
    struct lane lanes[MAX_WORKERS];
};

static bool continues(const struct run *run, const struct task *task) {
    const struct task *last = run->first + run->count - 1;
    return run->count < LONGEST_RUN && last->stores && task->stores && task == last + 1 &&
           task->holding == last->holding && task->number == last->number + 1;
}

/* The tasks before the one returned are written from the caller's memory, ahead of the rest. */
static size_t first_to_stage(const struct share *share, uint64_t budget) {
    size_t first = share_count(share);
    for (; first > 0; first--) {
        const struct task *task = &share_tasks(share)[first - 1];
        uint64_t size = task->stores ? round_up(task->size, CACHE_LINE) : 0;
        if (size > budget) break;
        budget -= size;
    }
    return first;
}

/* Returns how much staging memory they take. */
static uint64_t find_runs(struct buffer *runs, const struct share *share, uint64_t budget) {
    uint64_t used = 0;
    struct run *run = NULL;
    for (size_t i = first_to_stage(share, budget); i < share_count(share); i++) {
        struct task *task = &share_tasks(share)[i];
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
    struct task *task = run->first;
    struct lane *lane = &snapshot->lanes[worker];
    const struct location *from = &task->holding->entry->location;
    uint8_t *data = location_in_host(from, task_offset(task));
    if (task->stores) {
        uint8_t *to = snapshot->staging + run->place;
        for (size_t i = 0; i < run->count; i++) task[i].staged = to + i * CHUNK_SIZE;
        if (data == NULL) return lane_read(lane, from, task_offset(task), to, run->bytes, error);
        stream_copy(to, data, run->bytes);
        return CAIRN_OK;
    }
    if (data == NULL) {
        data = snapshot->scratch + (size_t)worker * CHUNK_ROOM;
        cairn_status status = lane_read(lane, from, task_offset(task), data, task->size, error);
        if (status == CAIRN_OK) status = lane_wait(lane, error);
        if (status != CAIRN_OK) return status;
    }
    task->stored.facts.hash = hash_bytes(data, task->size);
    task->hashed = true;
    return CAIRN_OK;
}

cairn_status snapshot_take(struct writing *writing, cairn_error *error) {
    cairn_store *store = writing->store;
    struct staging *scratch = &store->common->scratch;
    unsigned threads = store->options.threads;
    struct snapshot snapshot = {0};
    uint64_t size = find_runs(&snapshot.runs, writing->share, store->options.staging_bytes);
    cairn_status status = buffer_status(&snapshot.runs, error);
    if (status == CAIRN_OK)
        status = staging_reserve(&store->snapshot, size, writing->device, error);
    if (status == CAIRN_OK) {
        status = staging_reserve(scratch, (size_t)threads * CHUNK_ROOM, writing->device, error);
    }
    if (status == CAIRN_OK) {
        snapshot.staging = store->snapshot.data;
        snapshot.scratch = scratch->data;
        struct work work = {buffer_count(&snapshot.runs, struct run), threads, &snapshot,
                            .run = take_run};
        status = work_run(&work, error);
    }
    for (unsigned i = 0; i < threads; i++) {
        if (status == CAIRN_OK) status = lane_wait(&snapshot.lanes[i], error);
        lane_free(&snapshot.lanes[i]);
    }
    buffer_free(&snapshot.runs);
    return status;
}
