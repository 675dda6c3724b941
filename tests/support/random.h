/* A seeded generator (SplitMix64) that gives the same numbers everywhere. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Start it as `test_random random = {seed};`. */
typedef struct test_random {
    uint64_t state;
} test_random;

/* CAIRN_TEST_SEED if that is set, and otherwise `usual`. */
uint64_t test_seed(uint64_t usual);

/* The generator's output for one state: a hash of a number. */
static inline uint64_t test_mix(uint64_t state) {
    state = (state ^ (state >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    state = (state ^ (state >> 27)) * UINT64_C(0x94d049bb133111eb);
    return state ^ (state >> 31);
}

uint64_t test_random_next(test_random *random);

/* From 0 to `limit` - 1. */
uint64_t test_random_below(test_random *random, uint64_t limit);

void test_random_bytes(test_random *random, void *bytes, size_t length);

/* Fold bytes into `hash`, to compare contents or derive a seed. */
uint64_t test_hash(uint64_t hash, const void *bytes, size_t length);

#endif
