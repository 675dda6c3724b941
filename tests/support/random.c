#include "support/random.h"

#include <stdlib.h>
#include <string.h>

uint64_t test_seed(uint64_t usual) {
    const char *text = getenv("CAIRN_TEST_SEED");
    return text ? strtoull(text, NULL, 0) : usual;
}

uint64_t test_random_next(test_random *random) {
    random->state += UINT64_C(0x9e3779b97f4a7c15);
    return test_mix(random->state);
}

uint64_t test_random_below(test_random *random, uint64_t limit) {
    return limit ? test_random_next(random) % limit : 0;
}

static size_t word_length(size_t left) {
    return left < sizeof(uint64_t) ? left : sizeof(uint64_t);
}

void test_random_bytes(test_random *random, void *bytes, size_t length) {
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = test_random_next(random);
        memcpy((char *)bytes + at, &word, word_length(length - at));
    }
}

uint64_t test_hash(uint64_t hash, const void *bytes, size_t length) {
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, word_length(length - at));
        hash = test_mix(hash + word + 1);
    }
    return test_mix(hash + length);
}
