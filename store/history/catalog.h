/* A catalog is a store's history as one tier keeps it. It is never edited in place: a commit
 * replaces it with the next generation.
 *
 *   version   One committed save. Versions form a tree.
 *   head      The version that "latest" means. It and its ancestors are the head's line.
 *   detached  A version that was saved without moving the head. It keeps its data until dropped.
 *   dropped   A version whose data every tier is to delete, whatever its retention says.
 *   tier      The nodes or the archive. Each has a catalog of the history, and its own data.
 *   term      One writer's run of head moves; see terms.h.
 *   edit      A change to a tag, a note, a metric or a setting. Edits are numbered, and where two
 *             catalogs differ, the higher number wins.
 *   resident  A version that the catalog has a record of. Old ones without data are only in pages,
 *             and nothing in this header sees them; see page.h and walk.h.
 *   upload    A file that is on its way into an archive.
 *
 * Functions that change a catalog copy their arguments. Running out of memory fails its arena. */
#ifndef CAIRN_HISTORY_CATALOG_H
#define CAIRN_HISTORY_CATALOG_H

#include "base/arena.h"
#include "model/file.h"

/* As seen from the tier whose catalog it is. */
enum { OWN_TIER, OTHER_TIER, TIERS };

/* What a tier has of a version's data. Merging two catalogs of one tier takes the higher. */
enum presence {
    DATA_NONE,    /* It was never there. */
    DATA_DUE,     /* It is to be archived, and the nodes keep it until then. */
    DATA_MISSING, /* It should be there, but some of it is in no directory that was visible. */
    DATA_PRUNED,
    DATA_WHOLE
};

struct version {
    uint64_t number; /* Its place in the history, from 1. */
    uint64_t parent; /* A lower number, or 0. */
    uint64_t iteration;
    uint64_t id;     /* Of the save, and so of its table and segments. */
    uint64_t layout; /* The id of its layout's files. */
    double time;
    uint64_t logical_bytes;
    uint64_t stored_bytes;
    uint32_t ranks;
    uint32_t copies;
    enum presence data[TIERS];
    bool clean;
    bool refers; /* To segments of other versions. */
    bool detached;
    bool dropped;
    bool partial; /* As saved; see partial.h for this and the next two. */
    bool thinned[TIERS];
    uint64_t thinning; /* The thinning_id() of the names that it can be thinned to, or 0. */
    bool revived;      /* In memory only: one merged catalog had pruned it, and another had not. */
    const char *note;
    uint64_t note_edit;
    cairn_metric *metrics;
    uint64_t *metric_edits; /* One for each metric, or NULL if all are as they were saved. */
    size_t metric_count;
    uint64_t page;        /* The id of a page that has it, or 0. */
    uint64_t page_digest; /* The version_page_digest() of its record there, or 0 if it must stay. */
};

enum { PAGE_VERSIONS = 128 };

/* What the catalog knows of a page's versions, so that a search can pass over them. */
struct page {
    uint64_t id;
    uint64_t lowest_iteration;
    uint64_t highest_iteration;
    bool clean;
};

struct tag {
    const char *name;
    uint64_t version; /* 0 once the tag is removed, so that a merge cannot bring it back. */
    uint64_t edit;
};

struct term {
    uint64_t id;
    uint64_t moves;
    bool is_rollback; /* Its first move is a rollback. */
};

/* Consecutive commits by one handle, up to this generation; see lineage.h. */
struct commit_run {
    uint64_t id;
    uint64_t last;
};

struct upload {
    uint64_t version_id;
    struct file_id file;
    uint64_t epoch;  /* To write it under. */
    bool is_reached; /* The archive reached it already, so a copy from any epoch will do. */
};

struct catalog {
    struct arena arena;
    struct hash store;

    /* The commit. */
    uint64_t run;            /* 0 if this is no commit, because no directory has a catalog. */
    uint64_t generation;     /* 0 for the empty catalog that a store begins with. */
    struct commit_run *runs; /* Of this catalog and all its ancestors. */
    size_t run_count;
    uint64_t forgotten_generations; /* The runs that ended before this one may be left out. */

    /* The tier. */
    bool is_archive;
    bool has_archive;      /* The nodes have written to one. */
    bool reads_archive;    /* In memory only: this handle was given one. */
    bool unsettled;        /* Older versions still wait for copies. */
    uint64_t epoch;        /* Counts the commits that had segments deleted; see model/file.h. */
    uint64_t reclaim;      /* The commit_id() of the last commit that reclaimed; see garbage.h. */
    uint64_t *directories; /* In ascending order. */
    size_t directory_count;
    uint64_t domains; /* A digest of how the directories fall into failure domains, or 0. */
    struct upload *uploads;
    size_t upload_count;

    /* The history. */
    uint64_t head;
    const char *saved_on; /* The host of rank 0 at the last save that moved the head, or NULL. */
    struct term *terms;
    size_t term_count;
    uint64_t forgotten_terms; /* How many came before them. */
    struct page *pages;
    size_t page_count;
    struct version *versions; /* The resident ones, by number. The newest is always among them. */
    size_t version_count;
    size_t spare_versions; /* Room after them. */
    uint64_t last_edit;
    struct tag *tags;
    size_t tag_count;
    const char *rules; /* NULL for the default. */
    uint64_t rules_edit;
    cairn_retention retention[TIERS];
    uint64_t retention_edit[TIERS];
};

static inline bool catalog_has_store(const struct catalog *catalog) {
    return !hash_equal(catalog->store, (struct hash){0});
}

static inline uint64_t catalog_last_number(const struct catalog *catalog) {
    return catalog->version_count > 0 ? catalog->versions[catalog->version_count - 1].number : 0;
}

/* Versions up to this number are in pages. All later ones are resident. */
static inline uint64_t catalog_last_paged(const struct catalog *catalog) {
    return (uint64_t)catalog->page_count * PAGE_VERSIONS;
}

/* A resident version's index in `versions`. */
static inline size_t catalog_place(const struct catalog *catalog, const struct version *version) {
    return (size_t)(version - catalog->versions);
}

/* The resident version of that number or the nearest lower one, or NULL. */
struct version *catalog_at_or_before(const struct catalog *catalog, uint64_t number);

/* NULL for a number that no resident version has, such as 0. */
static inline struct version *catalog_version(const struct catalog *catalog, uint64_t number) {
    struct version *version = catalog_at_or_before(catalog, number);
    return version != NULL && version->number == number ? version : NULL;
}

static inline struct version *catalog_head(const struct catalog *catalog) {
    return catalog_version(catalog, catalog->head);
}

/* The nearest resident ancestor, or NULL. */
static inline struct version *catalog_parent(const struct catalog *catalog,
                                             const struct version *version) {
    return catalog_at_or_before(catalog, version->parent);
}

static inline bool version_is_whole(const struct version *version) {
    return version->data[OWN_TIER] == DATA_WHOLE;
}

/* Whether its own tier keeps whatever it has of the version's data. */
static inline bool version_is_kept(const struct version *version) {
    return version_is_whole(version) || version->data[OWN_TIER] == DATA_MISSING;
}

static inline bool version_is_kept_anywhere(const struct version *version) {
    return version_is_kept(version) || version->data[OTHER_TIER] == DATA_WHOLE ||
           version->data[OTHER_TIER] == DATA_MISSING;
}

/* Whether this handle can get the version's data from its archive. */
static inline bool version_is_in_archive(const struct catalog *catalog,
                                         const struct version *version) {
    return catalog->reads_archive && version->data[OTHER_TIER] == DATA_WHOLE;
}

/* Whether the version is whole in some tier that this handle reads. */
static inline bool version_has_data(const struct catalog *catalog, const struct version *version) {
    return version_is_whole(version) || version_is_in_archive(catalog, version);
}

static inline struct file_id version_table(const struct version *version) {
    return (struct file_id){.id = version->id, .kind = FILE_TABLE};
}

static inline struct file_id version_layout(const struct version *version, uint32_t twin) {
    return (struct file_id){.id = version->layout, .slot = twin, .kind = FILE_LAYOUT};
}

/* For messages: "iteration 300 (@17)". */
struct version_text {
    char text[56];
};
struct version_text version_text(const struct version *version);

enum { ID_DIGITS = 16 };
struct id_text {
    char text[ID_DIGITS + 1];
};
struct id_text id_text(uint64_t id);

/* These give NULL if there is none. */
struct version *catalog_find(const struct catalog *catalog, uint64_t id);
/* The newest version on the head's line that is whole in the catalog's own tier. */
struct version *catalog_newest_whole(const struct catalog *catalog);
const struct tag *catalog_tag(const struct catalog *catalog, const char *name);
const cairn_metric *version_metric(const struct version *version, const char *name);

bool catalog_lists(const struct catalog *catalog, uint64_t directory);
/* Call this after filling in `directories`. */
void catalog_sort_directories(struct catalog *catalog);

/* Replace a version's note and metrics with copies. */
void version_copy_annotations(struct arena *arena, struct version *version);

/* With its strings in the arena. */
cairn_retention retention_copy(struct arena *arena, cairn_retention retention);

/* Into a zeroed catalog. */
void catalog_copy(struct catalog *copy, const struct catalog *catalog);
void catalog_clear(struct catalog *catalog);

/* Returns the version's number. */
uint64_t catalog_append(struct catalog *catalog, const struct version *version);
/* The same under the version's own number, which no resident one has. NULL when out of memory.
 * Pointers to other versions become invalid. */
struct version *catalog_insert(struct catalog *catalog, const struct version *version);

/* Each of these is an edit, unless it changes nothing. A `number` of 0 removes a tag. */
void catalog_set_tag(struct catalog *catalog, const char *name, uint64_t number);
void catalog_set_note(struct catalog *catalog, uint64_t number, const char *note);
void catalog_set_metric(struct catalog *catalog, uint64_t number, cairn_metric metric);
void catalog_set_rules(struct catalog *catalog, const char *rules);
void catalog_set_retention(struct catalog *catalog, int tier, const cairn_retention *retention);

/* For merging: the entry of a tag, removed or not. A new entry is a removed tag of edit 0. NULL
 * when out of memory. */
struct tag *catalog_tag_entry(struct catalog *catalog, const char *name);

/* For merging: give a version the metric, unless it has one of that name from this edit or a later
 * one. */
void version_merge_metric(struct arena *arena, struct version *version, cairn_metric metric,
                          uint64_t edit);

#endif
