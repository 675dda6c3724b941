#include "save/delta_plan.h"

#include "kernels/dtype.h"
#include "save/parent_chunk.h"

/* Chains start again when their deltas lie in this many files, or when the files that they pin have
 * twice the bytes of the whole chunks. The allowance is for the overhead of small files. */
enum { MOST_DELTA_FILES = 32, PINNED_ALLOWANCE = 1 << 20 };

/* One miss may be an accident, such as weights that were replaced. After two, a delta is tried only
 * at ever longer intervals, up to half of MOST_MISSES. */
enum { MISSES_TO_GIVE_UP = 2, FIRST_RETRY = 4, MOST_MISSES = 32 };

/* A class gets no file of its own for fewer bytes than this, or than this share of the narrow. */
enum { SMALLEST_FILE = 64 << 10, SMALLEST_SHARE = 256 };

enum chunk_class { CLASS_NARROW, CLASS_WIDE, CLASS_WHOLE, CLASSES };

static uint8_t parent_misses(const struct chunk_task *task) {
    return chain_newest(&task->parent)->metadata.misses;
}

static enum chunk_class class_of(const struct chunk_task *task) {
    if (parent_misses(task) >= MISSES_TO_GIVE_UP) return CLASS_WHOLE;
    return dtype_word_size(task->local->tensor->spec.dtype) <= 2 ? CLASS_NARROW : CLASS_WIDE;
}

uint8_t delta_misses_after(const struct chunk_task *task, bool missed) {
    uint8_t misses = parent_misses(task);
    if (!missed && task->delta_use != DELTA_NONE) return 0;
    if (!missed && misses < MISSES_TO_GIVE_UP) return misses;
    return misses < MOST_MISSES ? misses + 1 : MOST_MISSES / 2 + 1;
}

static enum delta_use use_for(const struct chunk_task *task) {
    uint8_t misses = parent_misses(task);
    if (!task_has_parent(task)) return DELTA_NONE;
    if (misses >= MISSES_TO_GIVE_UP)
        return misses >= FIRST_RETRY && (misses & (misses - 1)) == 0 ? DELTA_TRIAL : DELTA_NONE;
    /* After a trial has succeeded, the chunk first moves to a segment of its class. */
    if (task->parent.whole.metadata.home.kind == FILE_WHOLE) return DELTA_NONE;
    bool is_short = chain_delta_bytes(&task->parent) < task->parent.whole.record->size;
    return is_short ? DELTA_STORE : DELTA_NONE;
}

static void find_parents(const struct write_job *job, struct segment_cache *parents,
                         struct arena *links) {
    bool warned = false;
    for (size_t i = 0; i < workload_count(job->workload); i++) {
        struct chunk_task *task = &workload_tasks(job->workload)[i];
        struct stored_chunk newest;
        if (!task->stores || !parent_chunk_find(job, parents, task, &newest)) continue;
        cairn_error error;
        cairn_status status = chain_find(parents, job->volume, task_chunk(task), &newest, NULL,
                                         links, &task->parent, &error);
        if (status != CAIRN_OK) task->parent = (struct chain){0};
        if (status == CAIRN_DAMAGED && !warned) parent_chunk_warn(job, &error);
        warned |= status == CAIRN_DAMAGED;
        task->delta_use = use_for(task);
    }
}

/* The files that the chains of one class would pin. */
struct pins {
    struct map files;
    uint64_t file_bytes;
    uint64_t chunk_bytes; /* Of the whole chunks that the chains end in. */
    size_t delta_files;
};

enum { HAS_WHOLE = 1, HAS_DELTA = 2 };

/* The bytes of a file that is among the `free_files` do not count. */
static bool pin(struct pins *pins, const struct map *free_files, const struct stored_chunk *link) {
    const struct file_id *file = &link->metadata.home;
    size_t has = map_get(&pins->files, file, sizeof *file);
    if (has == MAP_ABSENT && map_get(free_files, file, sizeof *file) == MAP_ABSENT)
        pins->file_bytes += link->segment->seal.length;
    if (has == HAS_DELTA || (has == HAS_WHOLE && link->metadata.depth == 0)) return true;
    pins->delta_files += link->metadata.depth > 0;
    return map_put(&pins->files, file, sizeof *file,
                   link->metadata.depth > 0 ? HAS_DELTA : HAS_WHOLE);
}

static bool extends_chain(const struct chunk_task *task, enum chunk_class class) {
    return task->delta_use == DELTA_STORE && class_of(task) == class;
}

/* Start the class's chains again if they pin too much, and otherwise leave their files in `pins`.
 * False when out of memory. */
static bool bound_chains(const struct workload *workload, enum chunk_class class,
                         const struct map *free_files, struct pins *pins) {
    struct chunk_task *tasks = workload_tasks(workload);
    bool fits = true;
    for (struct chunk_task *task = tasks; task < tasks + workload_count(workload); task++) {
        if (!extends_chain(task, class)) continue;
        pins->chunk_bytes += task->parent.whole.record->size;
        fits &= pin(pins, free_files, &task->parent.whole);
        for (size_t i = 0; i < task->parent.count; i++)
            fits &= pin(pins, free_files, &task->parent.deltas[i].chunk);
    }
    if (pins->delta_files < MOST_DELTA_FILES &&
        pins->file_bytes < 2 * pins->chunk_bytes + PINNED_ALLOWANCE) {
        return fits;
    }
    for (struct chunk_task *task = tasks; task < tasks + workload_count(workload); task++) {
        if (extends_chain(task, class)) task->delta_use = DELTA_NONE;
    }
    map_free(&pins->files);
    return fits;
}

/* The slot's own segment takes the narrow class or, if there is hardly any of that, the wide. */
static void choose_destinations(const struct workload *workload) {
    struct chunk_task *tasks = workload_tasks(workload);
    uint64_t bytes[CLASSES] = {0};
    for (struct chunk_task *task = tasks; task < tasks + workload_count(workload); task++) {
        if (task->stores) bytes[class_of(task)] += task->size;
    }
    uint64_t smallest = max_u64(SMALLEST_FILE, bytes[CLASS_NARROW] / SMALLEST_SHARE);
    bool parts_wide = bytes[CLASS_WIDE] >= smallest && bytes[CLASS_NARROW] >= SMALLEST_FILE;
    for (struct chunk_task *task = tasks; task < tasks + workload_count(workload); task++) {
        enum chunk_class class = class_of(task);
        if (class == CLASS_WIDE && parts_wide) task->destination = FILE_WIDE;
        if (class == CLASS_WHOLE && bytes[class] >= smallest) task->destination = FILE_WHOLE;
    }
}

cairn_status delta_plan(const struct write_job *job, struct segment_cache *parents,
                        struct arena *links, cairn_error *error) {
    struct pins narrow = {0};
    struct pins wide = {0};
    find_parents(job, parents, links);
    bool fits = bound_chains(job->workload, CLASS_NARROW, &(struct map){0}, &narrow) &&
                bound_chains(job->workload, CLASS_WIDE, &narrow.files, &wide);
    map_free(&narrow.files);
    map_free(&wide.files);
    choose_destinations(job->workload);
    return fits ? CAIRN_OK : fail_memory(error);
}
