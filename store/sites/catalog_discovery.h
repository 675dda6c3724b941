/* Finding out which directories a job sees, and which catalog to believe. Every collective call
 * begins with this, so nothing assumes that a rank has the directory it had before. */
#ifndef CAIRN_SITES_CATALOG_DISCOVERY_H
#define CAIRN_SITES_CATALOG_DISCOVERY_H

#include "model/inventory.h"
#include "history/lineage.h"

#define NO_SITE SIZE_MAX

/* A path that this rank was given. */
struct directory {
    const char *path;
    struct lock *lock;
    size_t site;   /* NO_SITE if it does not exist. */
    bool left_out; /* Of the change under way. */
};

/* A directory as all ranks know it. Its leader lists, publishes and collects. For readers, a
 * directory that several hosts share is one site on each. */
struct site {
    int leader;
    const char *path; /* As the leader names it. */
    uint64_t domain;
    uint64_t id;              /* 0 until it has one of its own. */
    uint64_t catalogs[TWINS]; /* The ids in its sound catalog files, or 0. */
    bool damaged[TWINS];
    bool has_data;       /* Known only where it has no sound catalog, as is... */
    struct hash data_of; /* ...the store that its data belongs to, or 0. */
    bool kept;           /* Named by a repair. */
    bool has_catalog;    /* Of this store. */
    bool is_repeat;      /* It has an earlier site's id: it is that one, or a copy of it. */
    bool is_silent;      /* A repeat that lists nothing, and is taken to hold what... */
    size_t original;     /* ...this site does. */
    size_t repeats;      /* How many later sites repeat this one. */
    bool is_current;     /* It has the catalog that was chosen. */
    bool made_layout;    /* During a save, on the leader. */
};

struct survey {
    struct arena arena;
    struct site *sites;
    size_t count;
    struct hash nonce; /* Under lock: random, and the same on all ranks. */
    struct candidate *candidates;
    size_t candidate_count;
};

/* Creates nothing, and takes no lock. */
cairn_status survey_read(cairn_store *store, cairn_error *error);

/* Create and lock the directories first. Call sites_unlock() whatever the status. For a repair,
 * `keep` may name one of this rank's directories, whose history wins if they have diverged. */
cairn_status survey_lock(cairn_store *store, bool for_repair, const char *keep, cairn_error *error);

void survey_clear(struct survey *survey);

/* Fill in each site's leader and domain, and each directory's site. */
cairn_status sites_find(cairn_store *store, cairn_error *error);
cairn_status sites_lock(cairn_store *store, cairn_error *error);

/* The rest are local. */
void sites_unlock(cairn_store *store);
bool site_is_mine(const cairn_store *store, const struct site *site);
/* This rank's path to a site, or NULL if it cannot see it. */
const char *site_path_here(const cairn_store *store, size_t site);
/* How many of the directories that the catalog lists the job sees. */
size_t sites_listed(const cairn_store *store);

#endif
