#include "base/hash.h"

#include <endian.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/cpu.h"
#include "base/hash_paths.h"

struct hash hash_bytes_portable(const void *data, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(data, size);
    return (struct hash){.low = hash.low64, .high = hash.high64};
}

struct hash hash_bytes(const void *data, size_t size) {
#ifdef __x86_64__
    if (size > XXH3_MIDSIZE_MAX && cpu_has_avx2()) return hash_bytes_avx2(data, size);
#endif
    return hash_bytes_portable(data, size);
}

struct hash hash_chain(struct hash previous, const void *data, size_t size) {
    struct hash next = hash_bytes(data, size);
    uint64_t both[] = {htole64(previous.low), htole64(previous.high), htole64(next.low),
                       htole64(next.high)};
    return hash_bytes_portable(both, sizeof both);
}
