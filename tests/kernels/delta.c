/* The delta codec, against a plain loop and against bytes worked out on paper. */
#include "kernels/delta.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/compare.h"
#include "kernels/plain_delta.h"
#include "support/support.h"

enum { CAPACITY = 300000 };

static int make_codec(void **codec) {
    *codec = delta_codec_new(CAPACITY);
    return *codec == NULL;
}

static int free_codec(void **codec) {
    delta_codec_free(*codec);
    return 0;
}

/* Both decoders must give the content. Returns the delta's length. */
static size_t round_trip(struct delta_codec *codec, struct delta_input input) {
    size_t room = 2 * input.size + 64;
    uint8_t *delta = test_alloc(room);
    uint8_t *chunk = test_alloc(input.size);
    size_t length = delta_encode(codec, input, delta, room);
    CHECK(delta_apply(codec, delta, length, memcpy(chunk, input.base, input.size), input.size));
    CHECK(memcmp(chunk, input.content, input.size) == 0);
    CHECK(plain_delta_apply(delta, length, memcpy(chunk, input.base, input.size), input.size));
    CHECK(memcmp(chunk, input.content, input.size) == 0);
    CHECK_BETWEEN(delta_encode(codec, input, delta, length - 1), 0, length - 1);
    free(chunk);
    free(delta);
    return length;
}

/* Change one number in `every`: mostly in its lowest bits, and sometimes in any one byte. */
static void change(test_random *random, uint8_t *content, struct delta_input input, size_t every) {
    for (size_t at = 0; at < input.size; at += input.word) {
        uint64_t draw = test_random_next(random);
        if (draw % every != 0) continue;
        if ((draw >> 32) % 8 > 0) content[at] ^= 1 + (draw >> 40) % 15;
        if ((draw >> 32) % 8 == 0) content[at + (draw >> 40) % input.word] ^= 0x80 | draw >> 56;
    }
}

static void every_size_word_and_density_comes_back(void **codec) {
    static const size_t counts[] = {1, 2, 3, 31, 64, 65, 2049, CAPACITY / 8};
    static const size_t densities[] = {1, 2, 3, 30, 5000, SIZE_MAX};
    test_random random = {test_seed(1)};
    uint8_t *base = test_alloc(CAPACITY + 1);
    uint8_t *content = test_alloc(CAPACITY + 3);
    test_random_bytes(&random, base, CAPACITY + 1);
    for (unsigned word = 1; word <= 8; word *= 2) {
        for (size_t i = 0; i < COUNT(counts) * COUNT(densities); i++) {
            size_t every = densities[i % COUNT(densities)];
            struct delta_input input = {base + 1, content + 3, counts[i / COUNT(densities)] * word,
                                        word};
            test_context("%zu bytes in words of %u, one in %zu changed", input.size, word, every);
            change(&random, memcpy(content + 3, input.base, input.size), input, every);
            (void)round_trip(*codec, input);
        }
    }
    free(content);
    free(base);
}

static void every_pair_of_special_floats_comes_back(void **codec) {
    /* Both zeros, the least subnormals, both infinities, and NaNs with payloads. */
    static const uint32_t specials[] = {0,          0x80000000, 1,          0x80000001, 0x7f800000,
                                        0xff800000, 0x7fc00000, 0x7f800001, 0xffc12345, 0xffffffff};
    enum { KINDS = COUNT(specials), PAIRS = KINDS * KINDS };
    uint32_t base[4 * PAIRS] = {0};
    uint32_t content[4 * PAIRS] = {0};
    for (size_t i = 0; i < PAIRS; i++) {
        base[i] = specials[i / KINDS];
        content[i] = specials[i % KINDS];
    }
    struct delta_input input = {(uint8_t *)base, (uint8_t *)content, .word = 4};
    /* Dense, and then sparse. */
    for (input.size = 4 * PAIRS; input.size <= sizeof base; input.size *= 4)
        (void)round_trip(*codec, input);
}

static void a_delta_has_the_bytes_worked_out_on_paper(void **codec) {
    uint16_t base[3000] = {[0] = 7, [1] = 0, [2999] = 100};
    uint16_t content[3000] = {[0] = 8, [1] = 0xffff, [2999] = 400};
    /* Codes for +1 and -1, a bridge over 2,048 numbers, and a gap of 949 to a listed +300. */
    static const uint8_t expected[] = {2, 4, 0, 0,    0,    8,    0,    0,    0, 2,
                                       0, 1, 0, 0xe0, 0xff, 0xbf, 0x76, 0x58, 2};
    uint8_t delta[64];
    struct delta_input input = {(uint8_t *)base, (uint8_t *)content, sizeof base, 2};
    CHECK_EQUAL(delta_encode(*codec, input, delta, sizeof delta), sizeof expected);
    CHECK(memcmp(delta, expected, sizeof expected) == 0);

    for (size_t length = 0; length < sizeof expected; length++)
        CHECK(!delta_apply(*codec, expected, length, (uint8_t *)base, sizeof base));
    CHECK(!delta_apply(*codec, expected, sizeof expected, (uint8_t *)base, sizeof base - 2));
    CHECK(base[0] == 7 && base[1] == 0);
}

static void steps_of_one_unit_cost_at_most_two_bytes_each(void **codec) {
    enum { NUMBERS = CAPACITY / 2 };
    uint16_t *base = test_alloc(2 * CAPACITY);
    uint16_t *content = base + NUMBERS;
    test_random random = {2};
    test_random_bytes(&random, base, CAPACITY);
    for (uint64_t every = 10; every <= 250; every *= 25) {
        size_t changed = 0;
        for (size_t i = 0; i < NUMBERS; i++) {
            uint64_t draw = test_random_below(&random, 2 * every);
            content[i] = (uint16_t)(base[i] + (draw == 0) - (draw == 1));
            changed += draw < 2;
        }
        struct delta_input input = {(uint8_t *)base, (uint8_t *)content, CAPACITY, 2};
        CHECK_BETWEEN(round_trip(*codec, input), 1, every == 10 ? changed : 2 * changed + 20);
    }
    free(base);
}

static void both_comparisons_find_each_byte(void **unused) {
    (void)unused;
    const uint8_t zeros[COMPARE_BLOCK] = {0};
    for (unsigned bit = 0; bit < 8 * COMPARE_BLOCK; bit++) {
        uint8_t other[COMPARE_BLOCK] = {0};
        other[bit / 8] = (uint8_t)(1U << bit % 8);
        uint64_t masks[2];
        compare_blocks_portable(&masks[0], zeros, other, 1);
        compare_bytes(&masks[1], zeros, other, COMPARE_BLOCK);
        CHECK(masks[0] == UINT64_C(1) << bit / 8 && masks[1] == masks[0]);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_word_and_density_comes_back),
        cmocka_unit_test(every_pair_of_special_floats_comes_back),
        cmocka_unit_test(a_delta_has_the_bytes_worked_out_on_paper),
        cmocka_unit_test(steps_of_one_unit_cost_at_most_two_bytes_each),
        cmocka_unit_test(both_comparisons_find_each_byte),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    return cmocka_run_group_tests(tests, make_codec, free_codec);
}
