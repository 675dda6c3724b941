#include "save/reuse.h"

#include <stdlib.h>

#include "base/workers.h"

/* Fewer bytes than this are not worth a file, and move in with the chunks that have changed. */
enum { SMALLEST_KEPT = 256 << 10 };

struct old_segment {
    const struct sealed_file *segment;
    uint64_t reused; /* Bytes of its chunks that this save has unchanged. */
    bool referred;   /* They stay where they are. */
};

struct old_segments {
    struct buffer list;
    struct map index;
};

static struct old_segment *home_of(const struct old_segments *homes,
                                   const struct stored_chunk *chunk) {
    size_t index = map_get(&homes->index, &chunk->metadata.home, sizeof(struct file_id));
    return index != MAP_ABSENT ? &buffer_items(&homes->list, struct old_segment)[index] : NULL;
}

static bool count_use(struct old_segments *homes, const struct stored_chunk *chunk, bool is_link) {
    struct old_segment *home = home_of(homes, chunk);
    if (home == NULL) {
        home = buffer_extend(&homes->list, sizeof *home);
        if (home == NULL || !map_put(&homes->index, &chunk->metadata.home, sizeof(struct file_id),
                                     homes->index.count)) {
            return false;
        }
        *home = (struct old_segment){.segment = chunk->segment};
    }
    home->reused += chunk->record->size;
    home->referred |= is_link;
    return true;
}

static bool count_reuse(struct old_segments *homes, const struct workload *workload) {
    bool fits = true;
    for (size_t i = 0; i < workload_count(workload) && fits; i++) {
        const struct chunk_task *task = &workload_tasks(workload)[i];
        bool is_delta = task->stored.metadata.codec == CODEC_DELTA;
        if (task->stored.segment == NULL && !is_delta) continue;
        fits = count_use(homes, &task->parent.whole, is_delta);
        for (size_t k = 0; k < task->parent.count && fits; k++)
            fits = count_use(homes, &task->parent.deltas[k].chunk, true);
    }
    return fits;
}

static uint64_t chunk_bytes_in(const struct sealed_file *segment) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < segment->seal.record_count; i++) {
        const struct record *record = &segment->seal.records[i];
        if (record->key[0] == RECORD_CHUNK) bytes += record->size;
    }
    return bytes;
}

/* Returns the bytes that must move. */
static uint64_t choose_references(const struct old_segments *homes, struct buffer *bundle) {
    uint64_t moving = 0;
    for (size_t i = 0; i < homes->index.count; i++) {
        struct old_segment *home = &buffer_items(&homes->list, struct old_segment)[i];
        home->referred = home->referred || 2 * home->reused >= chunk_bytes_in(home->segment);
        if (home->referred) {
            put_bytes(bundle, &home->segment->seal.label.file, sizeof(struct file_id));
        } else {
            moving += home->reused;
        }
    }
    return moving;
}

static bool must_move(const struct old_segments *homes, const struct chunk_task *task) {
    const struct old_segment *home =
        task->stored.segment != NULL ? home_of(homes, &task->stored) : NULL;
    return home != NULL && !home->referred;
}

struct move {
    const struct write_job *job;
    const struct old_segments *homes;
    const struct new_segments *segments;
    uint8_t *rooms; /* CHUNK_ROOM for each worker. */
};

/* The chunk is read from its old segment, because the caller may have its memory back by now. */
static cairn_status move_chunk(void *context, unsigned worker, size_t index, cairn_error *error) {
    const struct move *move = context;
    struct chunk_task *task = &workload_tasks(move->job->workload)[index];
    if (!must_move(move->homes, task)) return CAIRN_OK;
    struct sealed_batch batch = {.pages = move->rooms + (size_t)worker * CHUNK_ROOM};
    const uint8_t *record = NULL;
    cairn_status status =
        chunk_read_record(&task->stored, BYPASS_CACHE, batch.pages, &record, error);
    if (status == CAIRN_OK) status = chunk_check_record(&task->stored, record, error);
    if (status == CAIRN_OK) {
        segment_add(move->job, &batch, task, record, task->stored.record->size);
        status = sealed_batch_write(move->segments->by_kind[task->destination], &batch, error);
    }
    sealed_batch_free(&batch);
    return status;
}

static cairn_status move_chunks(struct move *move, uint64_t bytes, cairn_error *error) {
    const struct write_job *job = move->job;
    struct staging *scratch = handle_scratch(job->handle);
    unsigned threads = bytes > CHUNK_SIZE ? handle_options(job->handle)->threads : 1;
    struct work work = {workload_count(job->workload), threads, move, move_chunk,
                        work_io_workers(threads, bytes)};
    cairn_status status =
        staging_reserve(scratch, (size_t)work.workers * CHUNK_ROOM, NO_DEVICE, error);
    move->rooms = scratch->data;
    return status == CAIRN_OK ? work_run(&work, error) : status;
}

static cairn_status begin_kept(const struct write_job *job, const struct old_segments *homes,
                               struct new_segments *segments, cairn_error *error) {
    for (size_t i = 0; i < workload_count(job->workload); i++) {
        struct chunk_task *task = &workload_tasks(job->workload)[i];
        if (must_move(homes, task)) task->destination = FILE_KEPT;
    }
    return segment_begin(job, segments, FILE_KEPT, error);
}

cairn_status place_unchanged_chunks(struct write_job *job, struct new_segments *segments,
                                    cairn_error *error) {
    struct old_segments homes = {0};
    cairn_status status = count_reuse(&homes, job->workload) ? CAIRN_OK : fail_memory(error);
    uint64_t moving = status == CAIRN_OK ? choose_references(&homes, &job->bundle) : 0;
    if (moving >= SMALLEST_KEPT) status = begin_kept(job, &homes, segments, error);
    if (status == CAIRN_OK && moving > 0)
        status = move_chunks(&(struct move){job, &homes, .segments = segments}, moving, error);
    map_free(&homes.index);
    buffer_free(&homes.list);
    return status;
}
