/* The part of an index that belongs to one version: segments, lengths of values, statistics. */
#ifndef CAIRN_MODEL_TABLE_H
#define CAIRN_MODEL_TABLE_H

#include "model/file.h"
#include "model/layout.h"
#include "kernels/statistics.h"

/* The segments that one slot's chunks lie in: its own first, then those that it refers to.
 * A directory serves the slot only if it holds them all. Empty if the slot has no chunks. */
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
/* Into a zeroed table, to be cleared whatever the status. */
cairn_status table_decode(struct table *table, const void *data, size_t size, cairn_error *error);
void table_clear(struct table *table);

/* Check that the two belong together, and give the layout's values their lengths. */
cairn_status table_apply(const struct table *table, struct layout *layout, cairn_error *error);

#endif
