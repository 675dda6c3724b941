/* A site is one directory of a store, as all ranks of a job know it.
 *
 * One of the ranks that see it is its leader, which lists it, publishes catalogs in it and deletes
 * from it. Ranks find their sites again in every call, so a rank need not have the directory that
 * it had before. To a reader, a directory that several hosts share is one site on each host; all
 * but the first of those are repeats. */
#ifndef CAIRN_SITES_SITE_H
#define CAIRN_SITES_SITE_H

#include "format/catalog_files.h"

struct site {
    int leader;
    const char *address;   /* As the leader names it. */
    const char *host;      /* The leader's. */
    struct volume *volume; /* NULL if this rank cannot see it. */
    uint64_t domain;       /* The leader's failure domain. */
    uint64_t id;           /* The directory's, or 0 until it has one of its own. */

    struct slot_summary slots[CATALOG_SLOTS];
    uint64_t next_generation; /* The first that no file there is named for. */
    bool has_catalog;         /* It has a sound catalog of this store. */
    bool is_current;          /* It has the catalog that the job believes. */
    bool kept;                /* A repair is to keep its history. */

    /* Known only for a site with no sound catalog. */
    bool has_data;
    struct hash data_of; /* The store that the data belongs to, or 0. */

    bool is_repeat;  /* It has an earlier site's id, so it is that directory or a copy of it. */
    bool is_silent;  /* A repeat that is not listed, and is taken to hold what its original does. */
    size_t original; /* The earlier site that it repeats. */
    size_t repeats;  /* How many later sites repeat this one. */
};

static inline bool site_has_sound_catalog(const struct site *site) {
    bool has = false;
    for (size_t slot = 0; slot < CATALOG_SLOTS; slot++)
        has |= site->slots[slot].state == SLOT_SOUND;
    return has;
}

/* Local. Whether a user's name for a directory means this site. The name is "id:" and the
 * directory's id, "host:" and its leader's host, or an address as this rank sees it. */
cairn_status site_has_name(const struct site *site, const char *name, bool *has,
                           cairn_error *error);

#endif
