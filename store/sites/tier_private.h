/* The inside of a tier, for the modules of this folder alone. */
#ifndef CAIRN_SITES_TIER_PRIVATE_H
#define CAIRN_SITES_TIER_PRIVATE_H

#include "sites/index.h"
#include "sites/tier.h"

#define NO_SITE SIZE_MAX

/* A volume that this rank was given. */
struct local_volume {
    struct volume *volume;
    struct volume_lock *lock;
    size_t site;   /* NO_SITE if it does not exist. */
    bool left_out; /* Of the change under way. */
};

struct tier {
    struct handle *handle;
    struct local_volume *volumes; /* Saves write to the first. */
    size_t volume_count;

    /* Found by the last refresh. */
    struct arena arena;
    struct site *sites;
    size_t site_count;
    struct hash nonce; /* Under lock: random, and the same on all ranks. */
    struct candidate *candidates;
    size_t candidate_count;
    struct catalog catalog;
    cairn_error refusal;

    struct index index;
    bool met_damage;
};

#endif
