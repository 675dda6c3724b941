/* A hash is the XXH3-128 of some bytes, computed with the best instructions that the processor has.
 * It detects accidental damage. It is not cryptographic, so equal hashes do not prove equal
 * bytes. */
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

/* The hash of the 32 little-endian bytes previous.low, previous.high, next.low, next.high. */
struct hash hash_pair(struct hash previous, struct hash next);
/* hash_pair() of `previous` and the hash of these bytes. */
struct hash hash_chain(struct hash previous, const void *data, size_t size);

/* A hasher computes a hash incrementally. The result is hash_bytes() of all that was added. */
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
