/* The functions of one struct hash_path, compiled for the instruction set of the including file. */
#ifndef CAIRN_BASE_HASH_BODY_H
#define CAIRN_BASE_HASH_BODY_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/hash_paths.h"

_Static_assert(sizeof(struct hasher) >= sizeof(XXH3_state_t), "xxHash's state has grown");

static inline struct hash hash_of(XXH128_hash_t hash) {
    return (struct hash){.low = hash.low64, .high = hash.high64};
}

static inline struct hash path_bytes(const void *data, size_t size) {
    return hash_of(XXH3_128bits(data, size));
}

static inline void path_add(struct hasher *hasher, const void *data, size_t size) {
    (void)XXH3_128bits_update((XXH3_state_t *)hasher, data, size);
}

#endif
