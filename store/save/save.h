/* A save, in the four stages that an asynchronous one may run on different threads. Each stage does
 * nothing if an earlier one failed, and all must be called.
 *
 * The saver is the part of an open store that lasts from one save to the next. */
#ifndef CAIRN_SAVE_SAVE_H
#define CAIRN_SAVE_SAVE_H

#include "commit/change.h"
#include "device/stream_events.h"
#include "model/table.h"
#include "save/write_job.h"

struct saver;

/* Local. `archive` may be NULL. NULL when out of memory. */
struct saver *saver_new(struct committer *committer, struct tier *archive);
void saver_free(struct saver *saver);
/* The id of the last version that it committed, or 0. */
uint64_t saver_last_id(const struct saver *saver);

struct save {
    struct saver *saver;
    struct tier *tier;
    const cairn_state *state;
    uint64_t iteration;
    bool new_root;
    bool snapshot;
    struct hash call;
    struct buffer annotations; /* Encoded: time, tag, note and metrics. */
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
    const struct layout *parent_layout; /* NULL if the parent's index cannot be read. */
    struct table table;
    struct buffer new_layouts; /* Of the volumes that had no copy of the layout before. */
};

/* Local, on the caller's thread. `status` is that of the caller's checks of the arguments. */
void save_begin(struct save *save, struct saver *saver, cairn_status status, uint64_t iteration,
                const cairn_state *state, const cairn_save_options *options,
                const cairn_error *error);

/* Agree on the call. All ranks know after this whether the save goes ahead. */
void save_agree(struct save *save);
/* Plan and lock. */
void save_prepare(struct save *save);
/* Local. Write this rank's segments. */
void save_write(struct save *save);
/* Index, copy, publish, collect and unlock, and free what the save holds. */
cairn_status save_commit(struct save *save, cairn_error *error);

#endif
