#include "save/parent_chunk.h"

#include <inttypes.h>

static bool find_in(const struct write_job *job, struct segment_cache *parents,
                    struct file_id segment, uint64_t iteration, const struct chunk_task *task,
                    struct stored_chunk *found) {
    cairn_error ignored;
    return segment.id != 0 &&
           segment_cache_find(parents, job->volume, segment, task_chunk(task), iteration, found,
                              &ignored) == CAIRN_OK &&
           found->metadata.size == task->size;
}

bool parent_chunk_find(const struct write_job *job, struct segment_cache *parents,
                       const struct chunk_task *task, struct stored_chunk *found) {
    return find_in(job, parents, job->parent_segment, job->parent_iteration, task, found) ||
           find_in(job, parents, job->earlier_segment, job->earlier_iteration, task, found);
}

void parent_chunk_warn(const struct write_job *job, const cairn_error *damage) {
    handle_warn(job->handle, "%s; iteration %" PRIu64 " does not rely on it", damage->message,
                job->iteration);
}
