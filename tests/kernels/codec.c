#include "kernels/codec.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "kernels/cast.h"
#include "support/support.h"

enum { CHUNK = 1 << 20 };

static int make_codec(void **codec) {
    *codec = codec_new(CHUNK);
    return *codec == NULL;
}

static int free_codec(void **codec) {
    codec_free(*codec);
    return 0;
}

/* Input and output get memory of just their size, so that a sanitizer sees any overrun. */
static cairn_status expand(struct codec *codec, const void *in, size_t length, size_t size,
                           const void *expected) {
    cairn_error error;
    void *copy = memcpy(test_alloc(length), in, length);
    void *out = test_alloc(size);
    cairn_status status = codec_expand(codec, copy, length, out, size, &error);
    if (status == CAIRN_OK && expected != NULL) CHECK(memcmp(out, expected, size) == 0);
    free(copy);
    free(out);
    return status;
}

static size_t round_trip(struct codec *codec, unsigned word, const void *data, size_t size) {
    test_context("%zu bytes in words of %u", size, word);
    void *compressed = test_alloc(size);
    size_t length = codec_compress(codec, word, data, size, compressed);
    if (length != 0) {
        CHECK(length < size);
        CHECK_EQUAL(expand(codec, compressed, length, size, data), CAIRN_OK);
    }
    free(compressed);
    return length;
}

/* Random words whose last byte takes only four values. */
static uint8_t *skewed_words(unsigned word, size_t size) {
    test_random random = {test_seed(4)};
    uint8_t *data = test_alloc(size);
    test_random_bytes(&random, data, size);
    for (size_t i = word - 1; i < size; i += word) data[i] %= 4;
    return data;
}

static void chunks_of_any_size_and_word_come_back(void **codec) {
    for (unsigned word = 1; word <= 16; word *= 2) {
        uint8_t *data = skewed_words(word, CHUNK);
        for (size_t size = 0; size < 300; size++) round_trip(*codec, word, data, size);
        round_trip(*codec, word, data, CHUNK - 1);
        if (word <= 8) CHECK_BETWEEN(round_trip(*codec, word, data, CHUNK), 1, CHUNK);
        free(data);
    }
}

static void noise_is_stored_plain_and_zeros_vanish(void **codec) {
    test_random random = {test_seed(5)};
    uint8_t *data = test_alloc(CHUNK);
    CHECK_BETWEEN(round_trip(*codec, 4, data, CHUNK), 1, CHUNK / 1000);
    test_random_bytes(&random, data, CHUNK);
    for (unsigned word = 1; word <= 8; word *= 2)
        CHECK_EQUAL(round_trip(*codec, word, data, CHUNK), 0);
    free(data);
}

static void bell_shaped_bf16_shrinks_by_1_4(void **codec) {
    test_random random = {test_seed(6)};
    uint16_t *weights = test_alloc(CHUNK);
    for (size_t i = 0; i < CHUNK / sizeof *weights; i++) {
        double sum = -6;
        for (int k = 0; k < 12; k++) sum += (double)test_random_next(&random) * 0x1p-64;
        cast_floats(CAIRN_BF16, &weights[i], CAIRN_F64, &(double){0.02 * sum}, 1);
    }
    CHECK_BETWEEN(round_trip(*codec, 2, weights, CHUNK), 1, CHUNK / 1.4);
    free(weights);
}

static void a_chunk_put_together_by_hand_is_read(void **codec) {
    uint8_t chunk[64] = {2, 3, 0, 0, 0, 'a', 'b', 'c'};
    size_t frame = ZSTD_compress(chunk + 12, sizeof chunk - 12, "ABC", 3, 3);
    chunk[8] = (uint8_t)frame;
    CHECK_EQUAL(expand(*codec, chunk, 12 + frame, 6, "aAbBcC"), CAIRN_OK);
}

static void malformed_input_is_damage(void **codec) {
    enum { SIZE = 2000 };
    uint8_t *data = skewed_words(2, SIZE);
    uint8_t chunk[SIZE] = {0};
    size_t length = codec_compress(*codec, 2, data, SIZE, chunk);
    CHECK(length > 0);
    for (size_t slice = 0; slice <= length + 1; slice++) {
        CHECK_EQUAL(expand(*codec, chunk, slice, SIZE, data),
                    slice == length ? CAIRN_OK : CAIRN_DAMAGED);
    }
    const size_t other_sizes[] = {0, SIZE - 2, SIZE - 1, SIZE + 2, 2 * CHUNK};
    for (size_t i = 0; i < COUNT(other_sizes); i++) {
        CHECK_EQUAL(expand(*codec, chunk, length, other_sizes[i], NULL), CAIRN_DAMAGED);
    }
    /* Only the chunk's hash can see a flip inside a plane, but none may lead out of bounds. */
    for (size_t bit = 0; bit < 8 * length; bit++) {
        chunk[bit / 8] ^= 1U << bit % 8;
        cairn_status status = expand(*codec, chunk, length, SIZE, NULL);
        bool in_header = bit / 8 < 5;
        CHECK(status == CAIRN_DAMAGED || (status == CAIRN_OK && !in_header));
        chunk[bit / 8] ^= 1U << bit % 8;
    }
    free(data);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_of_any_size_and_word_come_back),
        cmocka_unit_test(noise_is_stored_plain_and_zeros_vanish),
        cmocka_unit_test(bell_shaped_bf16_shrinks_by_1_4),
        cmocka_unit_test(a_chunk_put_together_by_hand_is_read),
        cmocka_unit_test(malformed_input_is_damage),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    return cmocka_run_group_tests(tests, make_codec, free_codec);
}
