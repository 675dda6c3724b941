/* A hash path is the implementation of hashing for one instruction set. Some builds of libxxhash
 * lack run-time dispatch, so each path compiles its own copy of xxHash, from hash_body.h. */
#ifndef CAIRN_BASE_HASH_PATHS_H
#define CAIRN_BASE_HASH_PATHS_H

#include "base/hash.h"

struct hash_path {
    struct hash (*bytes)(const void *data, size_t size);
    void (*add)(struct hasher *hasher, const void *data, size_t size);
};

extern const struct hash_path hash_portable;
extern const struct hash_path hash_avx2;
extern const struct hash_path hash_avx512;

#endif
