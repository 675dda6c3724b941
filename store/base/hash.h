/* XXH3-128, with the instruction set chosen at run time. It detects damage; it proves nothing. */
#ifndef CAIRN_BASE_HASH_H
#define CAIRN_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash {
    uint64_t low;
    uint64_t high;
};

/* `data` may be NULL when `size` is 0. */
struct hash hash_bytes(const void *data, size_t size);

/* A hash of `previous` followed by these bytes: with h = hash_bytes(data, size), the hash of the
 * 32 little-endian bytes previous.low, previous.high, h.low, h.high. */
struct hash hash_chain(struct hash previous, const void *data, size_t size);

/* Gives what hash_bytes() would for all the parts, end to end. */
struct hasher {
    _Alignas(64) uint8_t state[640];
};

void hasher_begin(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *data, size_t size);
struct hash hasher_end(const struct hasher *hasher);

static inline bool hash_equal(struct hash a, struct hash b) {
    return a.low == b.low && a.high == b.high;
}

#endif
