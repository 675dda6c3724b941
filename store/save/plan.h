/* Agreeing on a layout, and finding this rank's share of the work in it. */
#ifndef CAIRN_SAVE_PLAN_H
#define CAIRN_SAVE_PLAN_H

#include "format/segment.h"
#include "kernels/statistics.h"

/* Kept from save to save: while no rank's description changes, nothing is exchanged. */
struct plan {
    struct hash description; /* Of this rank's; 0 if there is no plan. */
    struct layout layout;
    struct buffer encoded;
};

/* Into store->plan. */
cairn_status plan_layout(cairn_store *store, const cairn_state *state, cairn_error *error);
void plan_clear(struct plan *plan);

/* An entry of the state, found in the layout. */
struct holding {
    const struct entry *entry;
    const struct tensor *tensor;
    const struct shard *shard;
};

static inline bool holding_is_replica(const struct holding *holding) {
    return holding->shard->holders > 1 && holding->tensor->form.sharing == CAIRN_REPLICATED;
}

/* One chunk that this rank stores or, as another's replica, only hashes. */
struct task {
    const struct holding *holding;
    uint64_t number;
    uint32_t size;
    bool stores;
    bool hashed;
    const uint8_t *staged; /* Its snapshot, if it has one. */
    /* Found by writing it. */
    struct statistics statistics;
    struct stored_chunk stored; /* Only the facts, unless it is equal to a chunk of the parent. */
    const uint8_t *record;      /* Until it is written: its bytes as they are to be stored. */
    uint32_t record_size;
};

static inline struct chunk task_chunk(const struct task *task) {
    return (struct chunk){task->holding->tensor, task->holding->shard, task->number};
}

static inline uint64_t task_offset(const struct task *task) {
    return task->number * CHUNK_SIZE;
}

/* In the layout's order. Zero is empty. */
struct share {
    struct buffer holdings;
    struct buffer tasks;
    uint64_t stored_bytes; /* Of the tasks that store. */
    uint64_t stored_count;
};

static inline struct task *share_tasks(const struct share *share) {
    return buffer_items(&share->tasks, struct task);
}

static inline size_t share_count(const struct share *share) {
    return buffer_count(&share->tasks, struct task);
}

/* Local. Gives the values that this rank holds their lengths in the layout. */
cairn_status share_find(struct share *share, struct layout *layout, const cairn_state *state,
                        uint32_t rank, cairn_error *error);
void share_free(struct share *share);

#endif
