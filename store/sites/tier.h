/* A tier is a set of directories that keep one catalog between them: a job's nodes, or its archive.
 * It knows which directories the job sees, as sites, and which catalog to believe.
 * refresh.h finds that out. Every function here is local. */
#ifndef CAIRN_SITES_TIER_H
#define CAIRN_SITES_TIER_H

#include "handle/handle.h"
#include "history/lineage.h"
#include "sites/site.h"

struct tier;

/* A tier of which this rank sees the volume `address` and the `others`, or nothing if
 * `address` is NULL. Touches no storage. Free it whatever the status. */
cairn_status tier_new(struct handle *handle, const char *address, const char *const *others,
                      size_t other_count, struct tier **tier, cairn_error *error);
/* NULL is allowed. */
void tier_free(struct tier *tier);

/* What a writer asks for when it locks the tier. */
struct lock_request {
    bool only_listed; /* Leave out directories that the catalog does not list. */
    bool for_repair;
    /* For a repair: the address or "id:ID" of the directory whose history wins. */
    const char *keep;
    double patience; /* Seconds to wait for another writer. */
    bool may_pass;   /* After that, go on without the locks. */
};

struct handle *tier_handle(const struct tier *tier);

static inline struct group *tier_group(const struct tier *tier) {
    return handle_group(tier_handle(tier));
}

static inline const cairn_options *tier_options(const struct tier *tier) {
    return handle_options(tier_handle(tier));
}

/* What the nodes' tier is to know of the archive, from its next refresh on. */
struct archive_link {
    const char *address;           /* NULL if the job has no archive. */
    const struct catalog *catalog; /* Borrowed. NULL if it does not exist, or cannot be read. */
    bool is_obeyed;                /* It decides which line of history is current. */
    bool is_written;
    struct tier *tier; /* Borrowed. NULL unless its last refresh found the archive. */
};
void tier_link_archive(struct tier *tier, const struct archive_link *link);
/* The link's tier. */
struct tier *tier_archive(const struct tier *tier);

/* The history that the job believes: the newest catalog of its directories, merged with any others
 * that have diverged from it and with the archive's. */
const struct catalog *tier_catalog(const struct tier *tier);
/* The directories' own catalog that this is based on, or NULL if they have none. */
const struct catalog *tier_base(const struct tier *tier);
/* The generation for the next commit: above that of every catalog that was seen, sound or not. */
uint64_t tier_next_generation(const struct tier *tier);
/* The rewrite table in force. */
cairn_status tier_rules(const struct tier *tier, const struct rules **rules, cairn_error *error);
/* Every distinct catalog that the last refresh found. */
const struct candidate *tier_candidates(const struct tier *tier, size_t *count);
/* Why the last refresh failed, if a repair can settle that. Otherwise its status is CAIRN_OK. */
const cairn_error *tier_refusal(const struct tier *tier);

const struct site *tier_sites(const struct tier *tier);
size_t tier_site_count(const struct tier *tier);

static inline const struct site *tier_site(const struct tier *tier, size_t index) {
    return &tier_sites(tier)[index];
}

static inline bool tier_leads(const struct tier *tier, const struct site *site) {
    return site->leader == tier_group(tier)->rank;
}

/* This rank's way to a site. NULL if it cannot see it, or if there is no such site. */
struct volume *tier_volume(const struct tier *tier, size_t site);
/* The volume that this rank saves to, or NULL if it has none, and whether it leads that site. */
struct volume *tier_home(const struct tier *tier);
bool tier_leads_home(const struct tier *tier);
/* How many of the directories that the catalog lists the job sees. */
size_t tier_listed_count(const struct tier *tier);
/* Whether `volume` is one of this rank's own, under any address. */
cairn_status tier_has_volume(const struct tier *tier, const struct volume *volume, bool *has,
                             cairn_error *error);

/* The index that index_fetch() last gave. */
struct index *tier_index(struct tier *tier);

/* Whether damage has been met since the last save. If so, the next refers to no older segment. */
bool tier_met_damage(const struct tier *tier);
void tier_note_damage(struct tier *tier, bool met);

/* For a writer, under lock. */

/* A random id that is the same on all ranks, and new with each lock. Never 0 in its low half. */
struct hash tier_derive_id(const struct tier *tier, const char *purpose, uint64_t index);
/* Give each site that has no id one of its own. */
void tier_name_sites(struct tier *tier);
/* Note that every site now has a catalog of this store, and its markers if it had none. */
void tier_note_joined(struct tier *tier);
/* Note that every site has committed `catalog`, which moves into the tier. */
void tier_note_committed(struct tier *tier, struct catalog *catalog);

#endif
