#include <stdlib.h>
#include <xxhash.h>

#include "base/cpu.h"
#include "base/hash_paths.h"
#include "support/support.h"

static void check_hash(struct hash actual, XXH128_hash_t expected) {
    CHECK_EQUAL(actual.low, expected.low64);
    CHECK_EQUAL(actual.high, expected.high64);
}

static void no_bytes_hash_to_the_published_value(void **state) {
    (void)state;
    check_hash(hash_bytes(NULL, 0),
               (XXH128_hash_t){.low64 = 0x6001c324468d497f, .high64 = 0x99aa06d3014798d8});
}

static struct hash hash_in_parts(const struct hash_path *path, test_random *random,
                                 const char *data, size_t length) {
    struct hasher hasher;
    hasher_begin(&hasher);
    for (size_t done = 0, part = 0; done < length; done += part) {
        part = test_random_below(random, length - done + 1);
        path->add(&hasher, data + done, part);
    }
    return hasher_end(&hasher);
}

static void check_length(const struct hash_path *path, test_random *random, size_t length) {
    size_t shift = 1 + length % 31;
    char *memory = test_alloc(shift + length);
    char *data = memory + shift;
    test_random_bytes(random, data, length);
    test_context("%zu bytes", length);
    check_hash(path->bytes(data, length), XXH3_128bits(data, length));
    check_hash(hash_in_parts(path, random, data, length), XXH3_128bits(data, length));
    free(memory);
}

static void check_path(const struct hash_path *path) {
    test_random random = {test_seed(1)};
    for (size_t length = 0; length < 2200; length++) check_length(path, &random, length);
    check_length(path, &random, 1 << 20);
    check_length(path, &random, (3 << 20) + 17);
}

static void every_path_that_runs_here_agrees_with_the_library(void **state) {
    (void)state;
    check_path(&(struct hash_path){hash_bytes, hasher_add});
    check_path(&hash_portable);
#ifdef __x86_64__
    if (cpu_has_avx2()) check_path(&hash_avx2);
    if (cpu_has_avx512()) check_path(&hash_avx512);
#endif
}

static void a_chain_hashes_both_hashes_in_little_endian(void **state) {
    (void)state;
    XXH128_hash_t next = XXH3_128bits("cairn", 5);
    uint64_t words[] = {0x0102030405060708, 0x1112131415161718, next.low64, next.high64};
    uint8_t bytes[32];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)(words[i / 8] >> i % 8 * 8);
    check_hash(hash_chain((struct hash){words[0], words[1]}, "cairn", 5), XXH3_128bits(bytes, 32));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_bytes_hash_to_the_published_value),
        cmocka_unit_test(every_path_that_runs_here_agrees_with_the_library),
        cmocka_unit_test(a_chain_hashes_both_hashes_in_little_endian),
    };
    return TEST_MAIN(tests, argc, argv);
}
