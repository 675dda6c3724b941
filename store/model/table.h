/* A table is the part of a version's index that belongs to that version alone: which segments hold
 * its chunks, the lengths of its values, and its tensors' statistics. layout.h has the other
 * part. */
#ifndef CAIRN_MODEL_TABLE_H
#define CAIRN_MODEL_TABLE_H

#include "kernels/statistics.h"
#include "model/file.h"
#include "model/layout.h"

/* A bundle is the segments that hold one slot's chunks: the one that it wrote, then the older ones
 * that it refers to. A directory has a copy of the slot's data only if it holds them all. The
 * bundle is empty if the slot has no chunks. */
struct bundle {
    struct file_id *files;
    size_t count;
};

struct tensor_record {
    struct statistics statistics;
    uint64_t first_infinities; /* How many the tensor had in its first version. */
};

static inline bool tensor_is_bad(const struct tensor_record *record) {
    return record->statistics.nans > 0 || record->statistics.infinities > record->first_infinities;
}

struct table {
    struct arena arena;
    struct hash layout;
    struct bundle *bundles; /* By slot. */
    size_t slots;
    bool is_thinned;   /* In memory only: by table_thin(). */
    uint64_t *lengths; /* By shard of a value, in the layout's order. */
    size_t length_count;
    struct tensor_record *records; /* By tensor. */
    size_t record_count;
};

enum { STATISTICS_BYTES = 40 };
void put_statistics(struct buffer *buffer, const struct statistics *statistics);
struct statistics get_statistics(struct reader *reader);

void put_bundle(struct buffer *buffer, const struct bundle *bundle);
struct bundle get_bundle(struct reader *reader, struct arena *arena);

void table_encode(struct buffer *buffer, const struct table *table);
/* Decode into a zeroed table. Call table_clear() afterwards, also after a failure. */
cairn_status table_decode(struct table *table, const void *data, size_t size, cairn_error *error);
void table_clear(struct table *table);

/* Check that the table belongs to the layout, and set the lengths of the layout's values. */
cairn_status table_apply(const struct table *table, struct layout *layout, cairn_error *error);

#endif
