/* Binding matches the entries of the ranks' states with the tensors of one version, before any
 * buffer changes. Each entry that is found becomes a target: a box to fill from a saved tensor. */
#ifndef CAIRN_LOAD_BIND_H
#define CAIRN_LOAD_BIND_H

#include "load/wanted_names.h"
#include "model/match.h"
#include "sites/tier.h"

struct target {
    struct entry *entry;
    const struct tensor *source; /* The saved tensor that has the bytes. */
    const struct shard *shards;  /* Its shards that may have some of them. */
    size_t shard_count;
    struct box box;
    struct location location; /* A value goes to new memory, until the load has succeeded. */
    bool popular;             /* Several ranks load the whole tensor. */
    bool replicated;          /* Several ranks load the same part of it, or all of it. */
    /* Targets may share memory, as tied weights do. Those are compared once all is written, since
     * their saved bytes may not agree. One that lies inside another is not written at all. */
    bool compared;
    bool covered;
};

/* What became of a name, over all ranks. */
struct name_use {
    uint8_t whole;         /* How many ranks load all of it, counted up to 2. */
    uint8_t first_element; /* Likewise, how many load its first element. */
    uint8_t cast;
    uint8_t skipped;
};

/* Zero is empty. */
struct binding {
    struct arena arena;
    const struct tensor **matches; /* By wanted name. */
    struct buffer uses;            /* Likewise, of struct name_use. */
    struct target *targets;
    size_t count;
    /* The most that a cast on this rank multiplies a chunk's size by, rounded up. 0 without casts.
     */
    unsigned cast_growth;
    bool overlaps; /* Two targets write some of the same bytes. */
};

struct bind_request {
    cairn_state *state;
    const struct wanted_names *wanted;
    const cairn_load_options *options;
    struct naming naming;
    const bool *touched; /* By entry: filled in part from another version, so it must match. */
};

/* Local. Find the tensor, or NULL, for each wanted name in the version in tier_index(). */
cairn_status bind_match(struct tier *tier, const struct bind_request *request,
                        const struct tensor **matches, cairn_error *error);

/* Bind to the version in tier_index(). Free the binding whatever the status. */
cairn_status bind_state(struct tier *tier, const struct bind_request *request,
                        struct binding *binding, cairn_error *error);

/* Local. Give the state the values that were loaded. */
void binding_keep_values(struct binding *binding);
void binding_free(struct binding *binding);

#endif
