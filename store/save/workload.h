/* A workload is one rank's part of a save: the shards that it holds, and a task for each chunk that
 * it must store or hash. All of it is local. */
#ifndef CAIRN_SAVE_WORKLOAD_H
#define CAIRN_SAVE_WORKLOAD_H

#include "format/chain.h"
#include "kernels/statistics.h"

/* An entry of the state, found in the layout. */
struct local_shard {
    const struct entry *entry;
    const struct tensor *tensor;
    const struct shard *shard;
};

static inline bool local_shard_is_replica(const struct local_shard *local) {
    return local->shard->holders > 1 && local->tensor->spec.sharing == CAIRN_REPLICATED;
}

/* What a save does about a delta from a chunk's parent. */
enum delta_use {
    DELTA_NONE,
    DELTA_TRIAL, /* Make one only to learn whether deltas have begun to pay. */
    DELTA_STORE  /* Store it if it pays. */
};

/* One chunk that this rank stores or, as another's replica, only hashes. */
struct chunk_task {
    const struct local_shard *local;
    uint64_t number;
    uint32_t size;
    bool stores;
    bool hashed; /* The snapshot has already hashed it, and it is not stored. */
    bool staged_on_device;
    uint8_t *staged;            /* Its copy in the snapshot, if it has one. */
    enum file_kind destination; /* The segment for its record, if it gets one. */
    enum delta_use delta_use;
    struct chain parent; /* Of the same chunk in the parent version, once that has been found. */
    /* Found by writing it. */
    struct statistics statistics;
    /* Only the metadata, unless it equals a chunk of the parent version. Then it is that chunk. */
    struct stored_chunk stored;
};

static inline struct chunk task_chunk(const struct chunk_task *task) {
    return (struct chunk){task->local->tensor, task->local->shard, task->number};
}

static inline bool task_has_parent(const struct chunk_task *task) {
    return task->parent.whole.segment != NULL;
}

/* Whether it still needs the caller's memory. */
static inline bool task_borrows(const struct chunk_task *task) {
    return task->staged == NULL && !task->hashed;
}

static inline uint64_t task_offset(const struct chunk_task *task) {
    return task->number * CHUNK_SIZE;
}

/* Where the task's first byte is: in the snapshot, or else in the caller's shard. */
struct location task_source(const struct chunk_task *task);

/* In the layout's order. Zero is empty. */
struct workload {
    struct buffer shards;
    struct buffer tasks;
    uint64_t stored_bytes; /* Of the tasks that store. */
    uint64_t stored_count;
};

static inline struct chunk_task *workload_tasks(const struct workload *workload) {
    return buffer_items(&workload->tasks, struct chunk_task);
}

static inline size_t workload_count(const struct workload *workload) {
    return buffer_count(&workload->tasks, struct chunk_task);
}

/* Gives the values that this rank holds their lengths in the layout. */
cairn_status workload_find(struct workload *workload, struct layout *layout,
                           const cairn_state *state, uint32_t rank, cairn_error *error);
void workload_free(struct workload *workload);

#endif
