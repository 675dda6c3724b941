/* The identity of a store's files, and their names. Nothing that a caller types is part of one. */
#ifndef CAIRN_MODEL_FILE_H
#define CAIRN_MODEL_FILE_H

#include "base/bytes.h"

enum file_kind {
    FILE_SEGMENT = 1, /* The chunks that one slot wrote in one save. */
    FILE_KEPT = 2,    /* Its unchanged chunks, where their old segments were mostly dead. */
    FILE_TABLE = 3,
    FILE_LAYOUT = 4,
    FILE_CATALOG = 5
};

/* A catalog is written twice in each directory. So is a layout, which many versions share. */
enum { TWIN_A = 0, TWIN_B = 1, TWINS = 2 };

/* Without padding, so that it can key a map. */
struct file_id {
    uint64_t id;   /* The save's random id; a layout's hash; for a catalog, its directory's id. */
    uint32_t slot; /* Or the twin. */
    uint32_t kind;
};

static inline bool file_is_segment(struct file_id file) {
    return file.kind == FILE_SEGMENT || file.kind == FILE_KEPT;
}

static inline bool file_has_twin(struct file_id file) {
    return file.kind == FILE_LAYOUT || file.kind == FILE_CATALOG;
}

static inline bool file_equal(struct file_id a, struct file_id b) {
    return a.id == b.id && a.slot == b.slot && a.kind == b.kind;
}

struct file_name {
    char text[48];
};

struct file_name file_name(struct file_id file);
/* False unless `name` is exactly what file_name() gives. A catalog's id is left 0. */
bool file_parse(const char *name, struct file_id *file);

enum { FILE_ID_BYTES = 13 };
void put_file(struct buffer *buffer, struct file_id file);
struct file_id get_file(struct reader *reader);

#endif
