#include "save/workload.h"

#include "base/numbers.h"

struct location task_source(const struct chunk_task *task) {
    struct location source = task->local->entry->location;
    if (task->staged != NULL) {
        source.memory = task->staged_on_device ? CAIRN_CUDA : CAIRN_HOST;
        source.data = task->staged;
    } else if (source.memory == CAIRN_FILE) {
        source.file_offset += task_offset(task);
    } else {
        source.data += task_offset(task);
    }
    return source;
}

static int compare_local_shards(const void *left, const void *right) {
    const struct local_shard *a = left;
    const struct local_shard *b = right;
    int order = compare_u64((uintptr_t)a->tensor, (uintptr_t)b->tensor);
    return order != 0 ? order : compare_u64((uintptr_t)a->shard, (uintptr_t)b->shard);
}

static void find_local_shards(struct workload *workload, struct layout *layout,
                              const cairn_state *state, uint32_t rank) {
    for (size_t i = 0; i < state_count(state); i++) {
        const struct entry *entry = &state_entries(state)[i];
        if (entry->bytes == 0 && !spec_has_free_shape(&entry->spec)) continue;
        const struct tensor *tensor = layout_find(layout, entry->spec.name);
        if (tensor == NULL || &layout->tensors[tensor->source] != tensor) continue;
        struct local_shard local = {entry, tensor,
                                    tensor_find_shard(tensor, entry->box.offset, rank)};
        if (local.shard == NULL) continue;
        if (entry->spec.is_value) local.shard->corners[1] = entry->bytes;
        put_bytes(&workload->shards, &local, sizeof local);
    }
    sort(workload->shards.data, buffer_count(&workload->shards, struct local_shard),
         sizeof(struct local_shard), compare_local_shards);
}

static void add_tasks(struct workload *workload, const struct layout *layout,
                      const struct local_shard *local, uint32_t rank) {
    uint64_t chunks = shard_chunks(layout, local->tensor, local->shard);
    for (uint64_t number = 0; number < chunks && !workload->tasks.failed; number++) {
        struct chunk_task task = {.local = local, .number = number, .destination = FILE_SEGMENT};
        task.size = (uint32_t)chunk_bytes(layout, task_chunk(&task));
        task.stores =
            shard_writer(layout, local->tensor, local->shard, number) % layout->ranks == rank;
        if (task.stores) {
            workload->stored_bytes += task.size;
            workload->stored_count++;
        }
        if (task.stores || local_shard_is_replica(local))
            put_bytes(&workload->tasks, &task, sizeof task);
    }
}

cairn_status workload_find(struct workload *workload, struct layout *layout,
                           const cairn_state *state, uint32_t rank, cairn_error *error) {
    find_local_shards(workload, layout, state, rank);
    for (size_t i = 0; i < buffer_count(&workload->shards, struct local_shard); i++) {
        add_tasks(workload, layout, &buffer_items(&workload->shards, struct local_shard)[i], rank);
    }
    return workload->shards.failed || workload->tasks.failed ? fail_memory(error) : CAIRN_OK;
}

void workload_free(struct workload *workload) {
    buffer_free(&workload->shards);
    buffer_free(&workload->tasks);
}
