#include "base/hash.h"

#include <endian.h>

#include "base/cpu.h"
#include "base/hash_body.h"

const struct hash_path hash_portable = {path_bytes, path_add};

static const struct hash_path *path_for(size_t size) {
    if (size <= XXH3_MIDSIZE_MAX) return &hash_portable;
#ifdef __x86_64__
    if (cpu_has_avx512()) return &hash_avx512;
    if (cpu_has_avx2()) return &hash_avx2;
#endif
    return &hash_portable;
}

struct hash hash_bytes(const void *data, size_t size) {
    return path_for(size)->bytes(data, size);
}

struct hash hash_pair(struct hash previous, struct hash next) {
    uint64_t both[] = {htole64(previous.low), htole64(previous.high), htole64(next.low),
                       htole64(next.high)};
    return hash_bytes(both, sizeof both);
}

struct hash hash_chain(struct hash previous, const void *data, size_t size) {
    return hash_pair(previous, hash_bytes(data, size));
}

void hasher_begin(struct hasher *hasher) {
    (void)XXH3_128bits_reset((XXH3_state_t *)hasher);
}

void hasher_add(struct hasher *hasher, const void *data, size_t size) {
    path_for(size)->add(hasher, data, size);
}

struct hash hasher_end(const struct hasher *hasher) {
    return hash_of(XXH3_128bits_digest((const XXH3_state_t *)hasher));
}
