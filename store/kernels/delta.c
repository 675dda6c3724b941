/* A sparse delta has a code of 16 bits for each number that changes. A code holds a gap, the count
 * of numbers to pass over, and a small difference to add to the number after those. A gap too long
 * for its bits is bridged by differences of zero. Differences too large for theirs are in a second
 * list.
 *
 * If most numbers change, the delta is dense: it has no codes, and that list has every difference.
 *
 * Differences wrap around, and have their sign in the lowest bit, so that small ones of either sign
 * have zeros in their high bits. A long list is compressed as codec.h compresses a chunk.
 * docs/format.md gives the bytes. */
#include "kernels/delta.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "kernels/codec.h"
#include "kernels/compare.h"

enum { HEADER_BYTES = 9 };
enum { DIFFERENCE_BITS = 5, IN_LIST = (1 << DIFFERENCE_BITS) - 1 };
enum { LONGEST_GAP = UINT16_MAX >> DIFFERENCE_BITS };

/* To expand a shorter list would take longer than to apply it, and save hardly a page. */
enum { SHORTEST_COMPRESSED = 8 << 10 };

typedef uint16_t change_code __attribute__((aligned(1), may_alias));

struct delta_codec {
    struct codec *lists;
    size_t capacity;
    uint64_t *masks;
    uint16_t *codes;      /* For at most half of a chunk's numbers. */
    uint8_t *differences; /* Of the numbers' own size. */
};

struct delta_codec *delta_codec_new(size_t capacity) {
    struct delta_codec *codec = malloc(sizeof *codec);
    if (codec == NULL) return NULL;
    *codec = (struct delta_codec){codec_new(capacity), capacity,
                                  malloc(divide_up(capacity, COMPARE_BLOCK) * sizeof *codec->masks),
                                  malloc(capacity), malloc(capacity)};
    if (codec->lists && codec->masks && codec->codes && codec->differences) return codec;
    delta_codec_free(codec);
    return NULL;
}

void delta_codec_free(struct delta_codec *codec) {
    if (codec == NULL) return;
    codec_free(codec->lists);
    free(codec->masks);
    free(codec->codes);
    free(codec->differences);
    free(codec);
}

/* ---- Loops for each size of number ----------------------------------------------------------- */

/* They use the numbers' own type, so that the compiler vectorises the dense ones at full width. */
#define DEFINE_LOOPS(bits)                                                                      \
    typedef uint##bits##_t number##bits __attribute__((aligned(1), may_alias));                 \
                                                                                                \
    static inline uint##bits##_t difference_##bits(uint##bits##_t from, uint##bits##_t to) {    \
        uint##bits##_t wrapped = to - from;                                                     \
        return (uint##bits##_t)(wrapped << 1) ^ (uint##bits##_t)(0 - (wrapped >> ((bits)-1)));  \
    }                                                                                           \
                                                                                                \
    static inline uint##bits##_t sum_##bits(uint##bits##_t from, uint##bits##_t difference) {   \
        return from + ((difference >> 1) ^ (uint##bits##_t)(0 - (difference & 1)));             \
    }                                                                                           \
                                                                                                \
    static void subtract_all_##bits(void *restrict list, struct delta_input input) {            \
        number##bits *differences = list;                                                       \
        const number##bits *from = (const void *)input.base;                                    \
        const number##bits *to = (const void *)input.content;                                   \
        for (size_t i = 0; i < input.size / sizeof *to; i++)                                    \
            differences[i] = difference_##bits(from[i], to[i]);                                 \
    }                                                                                           \
                                                                                                \
    static size_t subtract_##bits(void *list, struct delta_input input, uint16_t *codes,        \
                                  size_t count) {                                               \
        number##bits *differences = list;                                                       \
        const number##bits *from = (const void *)input.base;                                    \
        const number##bits *to = (const void *)input.content;                                   \
        size_t listed = 0;                                                                      \
        for (size_t i = 0, at = 0; i < count; i++, at++) {                                      \
            at += codes[i] >> DIFFERENCE_BITS;                                                  \
            uint##bits##_t difference = difference_##bits(from[at], to[at]);                    \
            codes[i] |= difference < IN_LIST ? difference : IN_LIST;                            \
            differences[listed] = difference;                                                   \
            listed += difference >= IN_LIST;                                                    \
        }                                                                                       \
        return listed;                                                                          \
    }                                                                                           \
                                                                                                \
    static void add_all_##bits(void *restrict chunk, const void *list, size_t count) {          \
        number##bits *numbers = chunk;                                                          \
        const number##bits *differences = list;                                                 \
        for (size_t i = 0; i < count; i++) numbers[i] = sum_##bits(numbers[i], differences[i]); \
    }                                                                                           \
                                                                                                \
    static void add_##bits(void *restrict chunk, const void *list, const change_code *codes,    \
                           size_t count) {                                                      \
        number##bits *numbers = chunk;                                                          \
        const number##bits *differences = list;                                                 \
        for (size_t i = 0, at = 0; i < count; i++, at++) {                                      \
            uint##bits##_t difference = codes[i] & IN_LIST;                                     \
            if (difference == IN_LIST) difference = *differences++;                             \
            at += codes[i] >> DIFFERENCE_BITS;                                                  \
            numbers[at] = sum_##bits(numbers[at], difference);                                  \
        }                                                                                       \
    }

DEFINE_LOOPS(8)
DEFINE_LOOPS(16)
DEFINE_LOOPS(32)
DEFINE_LOOPS(64)

struct loops {
    void (*subtract_all)(void *restrict list, struct delta_input input);
    /* Complete codes that have only their gaps. Returns how many differences it listed. */
    size_t (*subtract)(void *list, struct delta_input input, uint16_t *codes, size_t count);
    void (*add_all)(void *restrict chunk, const void *list, size_t count);
    void (*add)(void *restrict chunk, const void *list, const change_code *codes, size_t count);
};

#define LOOPS(bits) \
    [(bits) / 8] = {subtract_all_##bits, subtract_##bits, add_all_##bits, add_##bits}

/* NULL unless a chunk of that size consists of such numbers. */
static const struct loops *loops_for(const struct delta_codec *codec, unsigned word, size_t size) {
    static const struct loops by_word[] = {LOOPS(8), LOOPS(16), LOOPS(32), LOOPS(64)};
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

/* Write codes with only their gaps. Returns how many there are, or the count of numbers if the
 * delta is to be dense. */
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
                codec->codes[count++] = (uint16_t)(gap << DIFFERENCE_BITS);
                next += gap + 1;
            } while (next <= changed);
        }
    }
    return count;
}

/* Append a list, compressed if that makes it shorter. False if it does not fit in `out`. */
static bool put_list(struct delta_codec *codec, struct buffer *out, unsigned word, const void *list,
                     size_t size) {
    uint8_t *end = out->data + out->size;
    size_t room = out->capacity - out->size;
    size_t length =
        size < SHORTEST_COMPRESSED
            ? 0
            : codec_compress_within(codec->lists, word, list, size, end, min_u64(room, size - 1));
    if (length == 0 && size > room) return false;
    if (length == 0) memcpy(end, list, size);
    out->size += length > 0 ? length : size;
    return true;
}

size_t delta_encode(struct delta_codec *codec, struct delta_input input, uint8_t *out,
                    size_t room) {
    const struct loops *loops = loops_for(codec, input.word, input.size);
    if (loops == NULL || room < HEADER_BYTES) return 0;
    size_t count = find_gaps(codec, input);
    size_t listed = input.size / input.word;
    struct buffer delta = {.data = out, .size = HEADER_BYTES, .capacity = room};
    if (count == listed) {
        loops->subtract_all(codec->differences, input);
    } else {
        listed = loops->subtract(codec->differences, input, codec->codes, count);
        if (!put_list(codec, &delta, sizeof(uint16_t), codec->codes, count * sizeof(uint16_t)))
            return 0;
    }
    struct buffer header = {.data = out, .capacity = HEADER_BYTES};
    put_u8(&header, input.word);
    put_u32(&header, (uint32_t)count);
    put_u32(&header, (uint32_t)(delta.size - HEADER_BYTES));
    bool fits = put_list(codec, &delta, input.word, codec->differences, listed * input.word);
    return fits ? delta.size : 0;
}

/* ---- Decoding -------------------------------------------------------------------------------- */

/* Returns where a list of `size` bytes lies, in the input or in `room`. NULL if it is malformed. */
static const void *get_list(struct delta_codec *codec, const uint8_t *in, size_t length, void *room,
                            size_t size) {
    cairn_error ignored;
    if (length >= size) return length == size ? in : NULL;
    return codec_expand(codec->lists, in, length, room, size, &ignored) == CAIRN_OK ? room : NULL;
}

/* Whether the codes stay within so many numbers. Counts the differences that they leave to the
 * list. */
static bool check_codes(const change_code *codes, size_t count, size_t numbers, size_t *listed) {
    enum { BLOCK = 1 << 15 }; /* Short enough for narrow sums, which vectorise best. */
    uint64_t covered = count;
    *listed = 0;
    for (size_t first = 0; first < count; first += BLOCK) {
        uint32_t gaps = 0;
        uint16_t large = 0;
        for (size_t i = first; i < min_u64(first + BLOCK, count); i++) {
            gaps += codes[i] >> DIFFERENCE_BITS;
            large += (codes[i] & IN_LIST) == IN_LIST;
        }
        covered += gaps;
        *listed += large;
    }
    return covered <= numbers;
}

bool delta_apply(struct delta_codec *codec, const uint8_t *delta, size_t length, uint8_t *chunk,
                 size_t size) {
    struct reader reader = reader_of(delta, length);
    unsigned word = get_u8(&reader);
    size_t count = get_u32(&reader);
    size_t code_bytes = get_u32(&reader);
    const uint8_t *stored_codes = get_bytes(&reader, code_bytes);
    const struct loops *loops = loops_for(codec, word, size);
    if (reader.failed || loops == NULL) return false;

    size_t numbers = size / word;
    size_t code_count = count == numbers ? 0 : count;
    size_t listed = 0;
    if (code_count > numbers / 2) return false;
    const change_code *codes =
        get_list(codec, stored_codes, code_bytes, codec->codes, code_count * sizeof *codes);
    if (codes == NULL || !check_codes(codes, code_count, numbers, &listed)) return false;
    const void *list = get_list(codec, reader.data, reader.left, codec->differences,
                                count == numbers ? size : listed * word);
    if (list == NULL) return false;
    if (count == numbers) {
        loops->add_all(chunk, list, count);
    } else {
        loops->add(chunk, list, codes, count);
    }
    return true;
}
