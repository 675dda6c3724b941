#include "save/reuse.h"

#include <stdlib.h>

#include "save/segment_writer.h"

/* Fewer bytes than this are not worth a file, and move into the save's own segment. */
enum { SMALLEST_KEPT = 256 << 10 };

struct old_segment {
    const struct sealed_file *segment;
    uint64_t reused;
    bool referred;
};

struct old_segments {
    struct buffer list;
    struct map index;
};

static struct old_segment *home_of(const struct old_segments *homes,
                                   const struct chunk_task *task) {
    size_t index = map_get(&homes->index, &task->stored.metadata.home, sizeof(struct file_id));
    return index != MAP_ABSENT ? &buffer_items(&homes->list, struct old_segment)[index] : NULL;
}

static bool count_reuse(struct old_segments *homes, const struct workload *workload) {
    for (size_t i = 0; i < workload_count(workload); i++) {
        const struct chunk_task *task = &workload_tasks(workload)[i];
        if (task->stored.segment == NULL) continue;
        struct old_segment *home = home_of(homes, task);
        if (home == NULL) {
            home = buffer_extend(&homes->list, sizeof *home);
            if (home == NULL || !map_put(&homes->index, &task->stored.metadata.home,
                                         sizeof(struct file_id), homes->index.count)) {
                return false;
            }
            *home = (struct old_segment){.segment = task->stored.segment};
        }
        home->reused += task->stored.record->size;
    }
    return true;
}

static uint64_t chunk_bytes_in(const struct sealed_file *segment) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < segment->count && segment->records[i].key[0] == RECORD_CHUNK; i++) {
        bytes += segment->records[i].size;
    }
    return bytes;
}

/* Returns the bytes that must move. */
static uint64_t choose_references(const struct old_segments *homes, struct buffer *bundle) {
    uint64_t moving = 0;
    for (size_t i = 0; i < homes->index.count; i++) {
        struct old_segment *home = &buffer_items(&homes->list, struct old_segment)[i];
        home->referred = 2 * home->reused >= chunk_bytes_in(home->segment);
        if (home->referred) {
            put_bytes(bundle, &home->segment->seal.label.file, sizeof(struct file_id));
        } else {
            moving += home->reused;
        }
    }
    return moving;
}

/* From the old segment, because the caller may have its memory back by now. */
static cairn_status move_chunks(const struct write_job *job, const struct old_segments *homes,
                                struct sealed_writer *segment, enum file_kind kind,
                                cairn_error *error) {
    uint8_t *bytes = malloc(CHUNK_SIZE);
    cairn_status status = bytes != NULL ? CAIRN_OK : fail_memory(error);
    for (size_t i = 0; i < workload_count(job->workload) && status == CAIRN_OK; i++) {
        struct chunk_task *task = &workload_tasks(job->workload)[i];
        const struct old_segment *home = task->stored.segment != NULL ? home_of(homes, task) : NULL;
        if (home == NULL || home->referred) continue;
        task->record = bytes;
        task->record_size = task->stored.record->size;
        status = chunk_read_stored(&task->stored, bytes, error);
        if (status != CAIRN_OK) break;
        struct file_id file = write_job_label(job, kind).file;
        status = put_chunk(segment, file, job->iteration, task, error);
    }
    free(bytes);
    return status;
}

static cairn_status write_kept(struct write_job *job, const struct old_segments *homes,
                               uint64_t bytes, cairn_error *error) {
    struct file_label label = write_job_label(job, FILE_KEPT);
    struct sealed_writer *kept = NULL;
    put_bytes(&job->bundle, &label.file, sizeof label.file);
    cairn_status status =
        sealed_create(job->volume, label, bytes, 2 * job->workload->stored_count, &kept, error);
    if (status == CAIRN_OK) status = move_chunks(job, homes, kept, FILE_KEPT, error);
    if (status == CAIRN_OK) status = seal_segment(job, kept, FILE_KEPT, error);
    sealed_writer_free(kept);
    return status;
}

cairn_status place_unchanged_chunks(struct write_job *job, struct sealed_writer *segment,
                                    cairn_error *error) {
    struct old_segments homes = {0};
    cairn_status status = count_reuse(&homes, job->workload) ? CAIRN_OK : fail_memory(error);
    uint64_t moving = status == CAIRN_OK ? choose_references(&homes, &job->bundle) : 0;
    if (moving >= SMALLEST_KEPT) {
        status = write_kept(job, &homes, moving, error);
    } else if (moving > 0) {
        status = move_chunks(job, &homes, segment, FILE_SEGMENT, error);
    }
    map_free(&homes.index);
    buffer_free(&homes.list);
    return status;
}
