/* What one save carries from each of its stages to the next. */
#ifndef CAIRN_SAVE_SAVE_STATE_H
#define CAIRN_SAVE_SAVE_STATE_H

#include "commit/change.h"
#include "device/stream_events.h"
#include "model/table.h"
#include "save/write_job.h"

/* The extra slot has work only under a policy that thins; see model/thinning.h. */
enum { OWN_SLOT, EXTRA_SLOT, SLOTS_OF_RANK };

struct save {
    struct saver *saver;
    struct tier *tier;
    const cairn_state *state;
    uint64_t iteration;
    bool new_root;
    bool detached;
    bool snapshot;
    struct hash call;
    struct buffer annotations; /* Encoded: time, host, tag, note and metrics. */
    struct stream_events events;

    cairn_status status;
    cairn_error error;
    bool agreed; /* All ranks have the same iteration. */
    bool prepared;
    bool claims; /* It is the first save of its term. */
    struct change change;
    struct version version;
    uint64_t parent_id;
    const char *host; /* Rank 0's. */
    const char *tag;  /* Rank 0's, or NULL. */
    struct workload workload;
    struct write_job jobs[SLOTS_OF_RANK];
    struct table parent_table;
    const struct layout *parent_layout; /* NULL if the parent's index cannot be read. */
    struct table full_table; /* Of the last full version, if that was studied; see ancestors.h. */
    uint64_t full_id;        /* Its id, if the save may refer to its segments. */
    struct table table;
};

#endif
