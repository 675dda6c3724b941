/* The history of a store. A change makes a new catalog, which names all those before it. */
#ifndef CAIRN_HISTORY_CATALOG_H
#define CAIRN_HISTORY_CATALOG_H

#include "base/arena.h"
#include "model/file.h"

struct version {
    uint64_t number; /* Its place in the catalog, from 1. No file records it. */
    uint64_t parent; /* A lower number, or 0. */
    uint64_t iteration;
    uint64_t id;     /* Of the save, and so of its table and segments. */
    uint64_t layout; /* The id of its layout's files. */
    double time;
    uint64_t logical_bytes;
    uint64_t stored_bytes;
    uint32_t ranks;
    uint32_t copies;
    bool has_data;
    bool clean;
    bool refers; /* To segments of other versions. */
    const char *note;
    cairn_metric *metrics;
    size_t metric_count;
};

struct tag {
    const char *name;
    uint64_t version;
};

struct catalog {
    struct arena arena;
    struct hash store;
    uint64_t id;
    uint64_t generation; /* 0 for the empty catalog that a store begins with. */
    uint64_t head;
    uint64_t head_move; /* The id of the catalog in which the head last moved. */
    bool unsettled;     /* Older versions still wait for copies. */
    const char *rules;  /* NULL for the default. */
    cairn_retention retention;
    uint64_t *ancestors;
    size_t ancestor_count;
    uint64_t *directories;
    size_t directory_count;
    struct version *versions;
    size_t version_count;
    size_t spare_versions; /* Room after them. */
    struct tag *tags;
    size_t tag_count;
};

/* NULL for a number that is not in the catalog, such as 0. */
static inline struct version *catalog_version(const struct catalog *catalog, uint64_t number) {
    return number >= 1 && number <= catalog->version_count ? &catalog->versions[number - 1] : NULL;
}

static inline struct version *catalog_head(const struct catalog *catalog) {
    return catalog_version(catalog, catalog->head);
}

static inline struct version *catalog_parent(const struct catalog *catalog,
                                             const struct version *version) {
    return catalog_version(catalog, version->parent);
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

/* The version with that save id, or NULL. */
struct version *catalog_find(const struct catalog *catalog, uint64_t id);

const cairn_metric *version_metric(const struct version *version, const char *name);
/* Replace its note and metrics with copies. */
void version_copy_annotations(struct arena *arena, struct version *version);
struct tag *catalog_tag(const struct catalog *catalog, const char *name);
bool catalog_lists(const struct catalog *catalog, uint64_t directory);

/* By version number, whether it is the head or one of its ancestors. NULL when out of memory. */
bool *catalog_line(const struct catalog *catalog, struct arena *arena);

/* Changes. Each copies what it is given, and running out of memory fails the catalog's arena. */

/* Into a zeroed catalog: the same history under a new id, descending from `current`. */
void catalog_derive(struct catalog *next, const struct catalog *current, uint64_t id);
/* Returns the version's number. */
uint64_t catalog_append(struct catalog *catalog, const struct version *version);
void catalog_move_head(struct catalog *catalog, uint64_t number);
void catalog_set_tag(struct catalog *catalog, const char *name, uint64_t number);
void catalog_remove_tag(struct catalog *catalog, struct tag *tag);
void catalog_set_retention(struct catalog *catalog, const cairn_retention *retention);

void catalog_encode(struct buffer *buffer, const struct catalog *catalog);
/* Into a zeroed catalog, to be cleared whatever the status. */
cairn_status catalog_decode(struct catalog *catalog, const void *data, size_t size,
                            cairn_error *error);
/* The id in an encoding, or 0. */
uint64_t catalog_peek_id(const void *data, size_t size);
void catalog_clear(struct catalog *catalog);

/* The parts that a caller gives with a save: note and metrics. */
void put_annotations(struct buffer *buffer, const struct version *version);
void get_annotations(struct reader *reader, struct arena *arena, struct version *version);

#endif
