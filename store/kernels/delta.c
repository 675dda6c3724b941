/* A delta lists changes. Each is a gap, the count of numbers to pass over, and a difference to add
 * to the number after those. A gap too long for its 16 bits is bridged by differences of zero.
 *
 * If most numbers change, the delta is dense: it has a difference for every number, and no gaps.
 *
 * Differences wrap around, and have their sign in the lowest bit, so that small ones of either sign
 * have zeros in their high bytes. Both lists are then compressed as codec.h compresses a chunk.
 * docs/format.md gives the bytes. */
#include "kernels/delta.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "kernels/codec.h"
#include "kernels/compare.h"

enum { HEADER_BYTES = 9, LONGEST_GAP = UINT16_MAX };

struct delta_codec {
    struct codec *lists;
    size_t capacity;
    uint64_t *masks;
    uint16_t *gaps;       /* For at most half of a chunk's numbers. */
    uint8_t *differences; /* Of the numbers' own size. */
};

struct delta_codec *delta_codec_new(size_t capacity) {
    struct delta_codec *codec = malloc(sizeof *codec);
    if (codec == NULL) return NULL;
    *codec = (struct delta_codec){codec_new(capacity), capacity,
                                  malloc(divide_up(capacity, COMPARE_BLOCK) * sizeof *codec->masks),
                                  malloc(capacity), malloc(capacity)};
    if (codec->lists && codec->masks && codec->gaps && codec->differences) return codec;
    delta_codec_free(codec);
    return NULL;
}

void delta_codec_free(struct delta_codec *codec) {
    if (codec == NULL) return;
    codec_free(codec->lists);
    free(codec->masks);
    free(codec->gaps);
    free(codec->differences);
    free(codec);
}

/* ---- Loops for each size of number ----------------------------------------------------------- */

/* They use the numbers' own type, so that the compiler vectorises the dense ones at full width. */
#define DEFINE_LOOPS(bits)                                                                     \
    typedef uint##bits##_t number##bits __attribute__((aligned(1), may_alias));                \
                                                                                               \
    static inline uint##bits##_t difference_##bits(uint##bits##_t from, uint##bits##_t to) {   \
        uint##bits##_t wrapped = to - from;                                                    \
        return (uint##bits##_t)(wrapped << 1) ^ (uint##bits##_t)(0 - (wrapped >> ((bits)-1))); \
    }                                                                                          \
                                                                                               \
    static inline uint##bits##_t sum_##bits(uint##bits##_t from, uint##bits##_t difference) {  \
        return from + ((difference >> 1) ^ (uint##bits##_t)(0 - (difference & 1)));            \
    }                                                                                          \
                                                                                               \
    static void subtract_##bits(void *restrict out, const void *base, const void *content,     \
                                const uint16_t *gaps, size_t count) {                          \
        number##bits *differences = out;                                                       \
        const number##bits *from = base;                                                       \
        const number##bits *to = content;                                                      \
        for (size_t i = 0; gaps == NULL && i < count; i++)                                     \
            differences[i] = difference_##bits(from[i], to[i]);                                \
        for (size_t i = 0, at = 0; gaps != NULL && i < count; i++, at++) {                     \
            at += gaps[i];                                                                     \
            differences[i] = difference_##bits(from[at], to[at]);                              \
        }                                                                                      \
    }                                                                                          \
                                                                                               \
    static void add_##bits(void *restrict chunk, const void *in, const uint16_t *gaps,         \
                           size_t count) {                                                     \
        number##bits *numbers = chunk;                                                         \
        const number##bits *differences = in;                                                  \
        for (size_t i = 0; gaps == NULL && i < count; i++)                                     \
            numbers[i] = sum_##bits(numbers[i], differences[i]);                               \
        for (size_t i = 0, at = 0; gaps != NULL && i < count; i++, at++) {                     \
            at += gaps[i];                                                                     \
            numbers[at] = sum_##bits(numbers[at], differences[i]);                             \
        }                                                                                      \
    }

DEFINE_LOOPS(8)
DEFINE_LOOPS(16)
DEFINE_LOOPS(32)
DEFINE_LOOPS(64)

/* With NULL for `gaps`, both take every number. */
struct loops {
    void (*subtract)(void *restrict differences, const void *base, const void *content,
                     const uint16_t *gaps, size_t count);
    void (*add)(void *restrict chunk, const void *differences, const uint16_t *gaps, size_t count);
};

/* NULL unless a chunk of that size consists of such numbers. */
static const struct loops *loops_for(const struct delta_codec *codec, unsigned word, size_t size) {
    static const struct loops by_word[] = {[1] = {subtract_8, add_8},
                                           [2] = {subtract_16, add_16},
                                           [4] = {subtract_32, add_32},
                                           [8] = {subtract_64, add_64}};
    bool is_word = word < sizeof by_word / sizeof *by_word && by_word[word].add != NULL;
    return is_word && size > 0 && size <= codec->capacity && size % word == 0 ? &by_word[word]
                                                                              : NULL;
}

/* ---- Encoding -------------------------------------------------------------------------------- */

/* Leave one bit of a mask for each number that differs: that of its first byte. */
static uint64_t changed_numbers(uint64_t mask, unsigned word) {
    if (word >= 2) mask = (mask | mask >> 1) & UINT64_C(0x5555555555555555);
    if (word >= 4) mask = (mask | mask >> 2) & UINT64_C(0x1111111111111111);
    if (word >= 8) mask = (mask | mask >> 4) & UINT64_C(0x0101010101010101);
    return mask;
}

/* Returns how many changes there are, or the count of numbers if the delta is to be dense. */
static size_t find_gaps(struct delta_codec *codec, struct delta_input input) {
    size_t numbers = input.size / input.word;
    int shift = __builtin_ctz(input.word);
    size_t count = 0;
    size_t next = 0; /* The first number that no gap has covered. */
    compare_bytes(codec->masks, input.base, input.content, input.size);
    for (size_t byte = 0; byte < input.size; byte += COMPARE_BLOCK) {
        uint64_t mask = codec->masks[byte / COMPARE_BLOCK];
        if (mask == 0) continue;
        for (mask = changed_numbers(mask, input.word); mask != 0; mask &= mask - 1) {
            size_t changed = (byte + (size_t)__builtin_ctzll(mask)) >> shift;
            do {
                if (count == numbers / 2) return numbers;
                size_t gap = min_u64(changed - next, LONGEST_GAP);
                codec->gaps[count++] = (uint16_t)gap;
                next += gap + 1;
            } while (next <= changed);
        }
    }
    return count;
}

size_t delta_encode(struct delta_codec *codec, struct delta_input input, uint8_t *out,
                    size_t room) {
    const struct loops *loops = loops_for(codec, input.word, input.size);
    if (loops == NULL || room < HEADER_BYTES) return 0;
    size_t count = find_gaps(codec, input);
    bool is_dense = count == input.size / input.word;
    loops->subtract(codec->differences, input.base, input.content, is_dense ? NULL : codec->gaps,
                    count);

    size_t length = HEADER_BYTES;
    size_t gap_bytes = 0;
    if (count > 0 && !is_dense) {
        gap_bytes = codec_compress_within(codec->lists, sizeof *codec->gaps, codec->gaps,
                                          count * sizeof *codec->gaps, out + length, room - length);
        if (gap_bytes == 0) return 0;
        length += gap_bytes;
    }
    if (count > 0) {
        size_t bytes = codec_compress_within(codec->lists, input.word, codec->differences,
                                             count * input.word, out + length, room - length);
        if (bytes == 0) return 0;
        length += bytes;
    }
    struct buffer header = {.data = out, .capacity = HEADER_BYTES};
    put_u8(&header, input.word);
    put_u32(&header, (uint32_t)count);
    put_u32(&header, (uint32_t)gap_bytes);
    return length;
}

/* ---- Decoding -------------------------------------------------------------------------------- */

static bool expand_list(struct delta_codec *codec, const uint8_t *in, size_t length, void *list,
                        size_t size) {
    cairn_error ignored;
    return size == 0 ? length == 0
                     : codec_expand(codec->lists, in, length, list, size, &ignored) == CAIRN_OK;
}

static bool gaps_fit(const uint16_t *gaps, size_t count, size_t numbers) {
    uint64_t covered = count;
    for (size_t i = 0; i < count; i++) covered += gaps[i];
    return covered <= numbers;
}

bool delta_apply(struct delta_codec *codec, const uint8_t *delta, size_t length, uint8_t *chunk,
                 size_t size) {
    struct reader reader = reader_of(delta, length);
    unsigned word = get_u8(&reader);
    size_t count = get_u32(&reader);
    size_t gap_bytes = get_u32(&reader);
    const uint8_t *gaps = get_bytes(&reader, gap_bytes);
    const struct loops *loops = loops_for(codec, word, size);
    if (reader.failed || loops == NULL) return false;

    size_t numbers = size / word;
    bool is_dense = count == numbers;
    size_t gap_count = is_dense ? 0 : count;
    if (gap_count > numbers / 2 ||
        !expand_list(codec, gaps, gap_bytes, codec->gaps, gap_count * sizeof *codec->gaps) ||
        !gaps_fit(codec->gaps, gap_count, numbers) ||
        !expand_list(codec, reader.data, reader.left, codec->differences, count * word)) {
        return false;
    }
    loops->add(chunk, codec->differences, is_dense ? NULL : codec->gaps, count);
    return true;
}
