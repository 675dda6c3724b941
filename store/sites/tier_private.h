/* The inside of a tier, for the modules of this folder alone. */
#ifndef CAIRN_SITES_TIER_PRIVATE_H
#define CAIRN_SITES_TIER_PRIVATE_H

#include <stdlib.h>

#include "format/lease_keeper.h"
#include "history/page.h"
#include "sites/index.h"
#include "sites/tier.h"

#define NO_SITE SIZE_MAX

/* A volume that this rank was given. */
struct local_volume {
    struct volume *volume;
    struct volume_lock *lock;
    uint64_t holder; /* The token of whoever held the lock at the last attempt. */
    size_t site;     /* NO_SITE if it does not exist. */
    bool left_out;   /* Of the change under way. */
};

/* The catalogs that the sites have, and the history that the job makes of them. Zero is empty. */
struct belief {
    struct candidate *candidates; /* From malloc(). */
    size_t count;
    const struct catalog *base;
    struct catalog merged; /* Used in place of `base` if it has a store. */
};

struct tier {
    struct handle *handle;
    struct local_volume *volumes; /* Saves write to the first. */
    size_t volume_count;

    /* Found by the last refresh. */
    struct arena arena;
    struct site *sites;
    size_t site_count;
    struct hash nonce;  /* Under lock: random, and the same on all ranks. */
    struct hash places; /* A digest of the places that the ranks see. */
    cairn_error refusal;

    /* For the places with this digest: by place, the first that is the same directory. Empty if
     * each is known to be a directory of its own. */
    struct hash aliases_of;
    struct buffer first_aliases; /* Of uint32_t. */

    struct archive_link link;
    /* Found by the last refresh that succeeded. */
    struct belief belief;

    struct index index;
    struct page_cache pages; /* The same on all ranks. */
    bool met_damage;

    /* See leases.h. */
    struct lease_keeper *lease_keeper;
    uint64_t lease_ids[LEASE_KINDS]; /* The same on all ranks. 0 until one is taken. */
    struct buffer holds;
};

static inline const struct catalog *belief_catalog(const struct belief *belief) {
    return belief->base == NULL || catalog_has_store(&belief->merged) ? &belief->merged
                                                                      : belief->base;
}

/* The candidate with that commit_id(), or NULL. */
static inline struct candidate *belief_find(const struct belief *belief, uint64_t commit) {
    for (size_t i = 0; i < belief->count; i++) {
        const struct catalog *catalog = &belief->candidates[i].catalog;
        if (commit_id(catalog->run, catalog->generation) == commit) return &belief->candidates[i];
    }
    return NULL;
}

static inline void belief_clear(struct belief *belief) {
    for (size_t i = 0; i < belief->count; i++) catalog_clear(&belief->candidates[i].catalog);
    free(belief->candidates);
    catalog_clear(&belief->merged);
    *belief = (struct belief){0};
}

#endif
