/* The delta codec gives a chunk as its difference from another of the same size, the base, without
 * loss. It treats the numbers as unsigned integers, whatever their dtype, so that every bit pattern
 * comes back. Training changes few of them, and those mostly by one unit in the last place. */
#ifndef CAIRN_KERNELS_DELTA_H
#define CAIRN_KERNELS_DELTA_H

#include "cairn.h"

/* Working memory for one thread. */
struct delta_codec;

/* For chunks of up to `capacity` bytes. NULL when out of memory. */
struct delta_codec *delta_codec_new(size_t capacity);
void delta_codec_free(struct delta_codec *codec);

/* Two versions of a chunk. Neither needs to be aligned. */
struct delta_input {
    const uint8_t *base;
    const uint8_t *content;
    size_t size;
    unsigned word; /* Bytes in one number: 1, 2, 4 or 8. */
};

/* Write the delta to `out`. Returns its length, or 0 if it does not fit in `room`. */
size_t delta_encode(struct delta_codec *codec, struct delta_input input, uint8_t *out, size_t room);

/* Turn a base of `size` bytes into the content, in place. Each number of the result depends only on
 * the same number of the base. False, with nothing changed, if the delta is malformed. */
bool delta_apply(struct delta_codec *codec, const uint8_t *delta, size_t length, uint8_t *chunk,
                 size_t size);

/* The size of the numbers that a delta works on. */
static inline unsigned delta_word_size(const uint8_t *delta, size_t length) {
    return length > 0 ? delta[0] : 0;
}

#endif
