/* Runs a fuzz target without libFuzzer: on its seeds, which it must accept, and on seeded
 * mutations of them. Given a folder, it writes the seeds there instead. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz/fuzz.h"
#include "support/check.h"
#include "support/random.h"
#include "support/scratch.h"

enum { MUTANTS_A_SEED = 2000 };

static const char *corpus;
static int seeds;
static long refused;

static void write_seed(const void *data, size_t size) {
    test_write_file(test_format("%s/seed%d", corpus, seeds++).text, data, size);
}

static void mutate(test_random *random, uint8_t *data, size_t size) {
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    for (uint64_t changes = test_random_below(random, 4); changes > 0 && size > 0; changes--) {
        uint8_t *byte = &data[test_random_below(random, size)];
        if (test_random_below(random, 2))
            *byte = edges[test_random_below(random, COUNT(edges))];
        else
            *byte ^= 1U << test_random_below(random, 8);
    }
}

static void try_seed(const void *data, size_t size) {
    test_random random = {test_seed(6) + (uint64_t)seeds++};
    REQUIRE(fuzz_one(data, size));
    for (int i = 0; i < MUTANTS_A_SEED; i++) {
        /* A block of its exact length, so that a sanitizer sees any read past it. */
        size_t length = i % 4 ? size : test_random_below(&random, size + 1);
        uint8_t *mutant = memcpy(test_alloc(length), data, length);
        mutate(&random, mutant, length);
        refused += !fuzz_one(mutant, length);
        free(mutant);
    }
}

int main(int argc, char **argv) {
    corpus = argc > 1 ? argv[1] : NULL;
    fuzz_seeds(corpus ? write_seed : try_seed);
    REQUIRE(seeds > 0 && (corpus || refused > 0));
    if (!corpus) (void)printf("%d seeds; %ld of their mutants were refused\n", seeds, refused);
    return 0;
}
