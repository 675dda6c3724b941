/* A record is a key and its value in a sealed file. The first byte of the key gives its kind. */
#ifndef CAIRN_FORMAT_RECORD_H
#define CAIRN_FORMAT_RECORD_H

#include <stddef.h>
#include <stdint.h>

#include "base/numbers.h"

enum record_kind {
    RECORD_CHUNK = 'c',
    RECORD_DOCUMENT = 'd',
    RECORD_METADATA = 'f',
    RECORD_PACKED = 'p' /* A document in a page of history. */
};

enum { LONGEST_KEY = 511 }; /* LMDB's limit. */

struct key {
    size_t size;
    uint8_t bytes[LONGEST_KEY];
};

struct record {
    const uint8_t *key;
    const uint8_t *data; /* NULL for a chunk, which stays in the file until it is read. */
    uint64_t offset;     /* Of the value, in the file. */
    uint32_t size;
    uint32_t key_size;
};

/* Compares two `struct record` by key, in LMDB's order. */
static inline int compare_record_keys(const void *left, const void *right) {
    const struct record *a = left;
    const struct record *b = right;
    int order = memcmp(a->key, b->key, min_u64(a->key_size, b->key_size));
    return order != 0 ? order : compare_u64(a->key_size, b->key_size);
}

/* A range of a file. */
struct extent {
    uint64_t offset;
    uint64_t size;
};

static inline uint64_t extent_end(struct extent extent) {
    return extent.offset + extent.size;
}

#endif
