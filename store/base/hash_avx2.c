#include "base/hash_paths.h"

#ifdef __x86_64__

#define XXH_INLINE_ALL
#include <xxhash.h>

struct hash hash_bytes_avx2(const void *data, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(data, size);
    return (struct hash){.low = hash.low64, .high = hash.high64};
}

#endif
