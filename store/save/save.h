/* A save, in the four stages that an asynchronous one may run on different threads. Each stage
 * does nothing if an earlier one failed, and all must be called. */
#ifndef CAIRN_SAVE_SAVE_H
#define CAIRN_SAVE_SAVE_H

#include "commit/change.h"
#include "save/write.h"

struct save {
    cairn_store *store;
    const cairn_state *state;
    uint64_t iteration;
    bool new_root;
    bool snapshot;
    struct hash call;
    struct buffer annotations; /* Encoded: tag, note and metrics. */
    struct stream_events events;

    cairn_status status;
    cairn_error error;
    bool agreed; /* All ranks have the same iteration. */
    bool prepared;
    struct change change;
    struct version version;
    struct workload workload;
    struct write_job job;
    struct table parent_table;
    const struct layout *parent_layout; /* NULL if the parent's index is not to be had. */
    struct table table;
};

/* Local, on the caller's thread. `status` is that of the caller's checks of the arguments. */
void save_begin(struct save *save, cairn_store *store, cairn_status status, uint64_t iteration,
                const cairn_state *state, const cairn_save_options *options,
                const cairn_error *error);

/* Agree on the call. All ranks know after this whether the save goes ahead. */
void save_agree(struct save *save);
/* Plan and lock. */
void save_prepare(struct save *save);
/* Local. */
void save_write(struct save *save);
/* Index, copy, publish, collect and unlock, and free what the save holds. */
cairn_status save_commit(struct save *save, cairn_error *error);

/* For save_commit(): make the table, and give every site the index and its share of copies. */
cairn_status save_index(struct save *save, cairn_error *error);

#endif
