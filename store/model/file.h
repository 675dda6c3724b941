/* The ids of a store's files, and their names. Nothing that a caller types is part of a name.
 *
 * A writer can pause for any time between deciding to delete a file and doing so. So a segment that
 * comes back to an archive must not get the name that it had before. Each commit that has segments
 * deleted begins a new epoch, and a segment's name carries the epoch in which it was uploaded. */
#ifndef CAIRN_MODEL_FILE_H
#define CAIRN_MODEL_FILE_H

#include "base/bytes.h"

enum file_kind {
    FILE_SEGMENT = 1, /* The chunks that one slot wrote in one save. */
    FILE_KEPT = 2,    /* Its unchanged chunks, where their old segments were mostly dead. */
    FILE_TABLE = 3,
    FILE_LAYOUT = 4,
    FILE_MARKER = 5, /* catalog.a or catalog.b, which in format 1 are the catalog itself. */
    FILE_CATALOG = 6,
    /* With deltas, the slot's chunks that would make its own segment costly to keep as a base. */
    FILE_WIDE = 7,  /* Those of numbers with four or more bytes. */
    FILE_WHOLE = 8, /* Those that do not gain from deltas. */
    FILE_PAGE = 9   /* A page of history. */
};

enum { LAST_SEGMENT_KIND = FILE_WHOLE };

#define CATALOG_FOLDER_NAME "catalogs"
#define CATALOG_FOLDER CATALOG_FOLDER_NAME "/"
#define PAGE_FOLDER_NAME "history"
#define PAGE_FOLDER PAGE_FOLDER_NAME "/"

/* A catalog is written twice in each directory, as twins a and b. So is a layout, which many
 * versions share. */
enum { TWIN_A = 0, TWIN_B = 1, TWINS = 2 };

/* Without padding, so that it can key a map. */
struct file_id {
    uint64_t id;   /* That of the save that first wrote it or, for a catalog, its generation. */
    uint32_t slot; /* Or the twin. */
    uint32_t kind;
};

static inline bool file_is_segment(struct file_id file) {
    return file.kind == FILE_SEGMENT || file.kind == FILE_KEPT || file.kind == FILE_WIDE ||
           file.kind == FILE_WHOLE;
}

static inline struct file_id page_file(uint64_t id) {
    return (struct file_id){.id = id, .kind = FILE_PAGE};
}

static inline bool file_has_twin(struct file_id file) {
    return file.kind == FILE_LAYOUT || file.kind == FILE_MARKER || file.kind == FILE_CATALOG;
}

static inline bool file_equal(struct file_id a, struct file_id b) {
    return a.id == b.id && a.slot == b.slot && a.kind == b.kind;
}

struct file_name {
    char text[72];
};

struct file_name file_name(struct file_id file);
/* Only the names of segments depend on the epoch, and in epoch 0 they are file_name()'s. */
struct file_name file_name_in_epoch(struct file_id file, uint64_t epoch);

/* False unless `name` is exactly what those give. A marker's id is left 0. */
bool file_parse(const char *name, struct file_id *file);
bool file_parse_with_epoch(const char *name, struct file_id *file, uint64_t *epoch);

enum { FILE_ID_BYTES = 13 };
void put_file(struct buffer *buffer, struct file_id file);
struct file_id get_file(struct reader *reader);

#endif
