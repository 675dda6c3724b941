#include "kernels/plain_delta.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

struct bytes {
    const uint8_t *at;
    size_t size;
};

static uint64_t number_at(const uint8_t *at, size_t width) {
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++) value |= (uint64_t)at[i] << 8 * i;
    return value;
}

static bool is_word_of(size_t word, size_t size) {
    return (word == 1 || word == 2 || word == 4 || word == 8) && size % word == 0;
}

static bool read_planes(struct bytes in, uint8_t *list, size_t size, uint8_t *plane) {
    if (in.size == 0 || !is_word_of(in.at[0], size)) return false;
    size_t word = in.at[0];
    size_t count = size / word;
    size_t at = 1;
    for (size_t j = 0; j < word; j++) {
        if (in.size - at < 4) return false;
        size_t length = number_at(in.at + at, 4);
        at += 4;
        if (in.size - at < length) return false;
        if (length == count) memcpy(plane, in.at + at, count);
        if (length != count && ZSTD_decompress(plane, count, in.at + at, length) != count)
            return false;
        for (size_t i = 0; i < count; i++) list[i * word + j] = plane[i];
        at += length;
    }
    return at == in.size;
}

static bool read_list(struct bytes in, uint8_t *list, size_t size, uint8_t *plane) {
    if (in.size == size) memcpy(list, in.at, size);
    return in.size == size || (in.size < size && read_planes(in, list, size, plane));
}

static void add(uint8_t *number, size_t word, uint64_t difference) {
    uint64_t sum = number_at(number, word);
    sum = difference % 2 == 0 ? sum + difference / 2 : sum - difference / 2 - 1;
    for (size_t i = 0; i < word; i++) number[i] = (uint8_t)(sum >> 8 * i);
}

static bool apply(const uint8_t *delta, size_t length, uint8_t *chunk, size_t size, uint8_t *room) {
    uint8_t *codes = room + size;
    uint8_t *list = room + 2 * size;
    size_t word = delta[0];
    size_t count = number_at(delta + 1, 4);
    struct bytes first = {delta + 9, number_at(delta + 5, 4)};
    if (!is_word_of(word, size) || first.size > length - 9) return false;
    struct bytes second = {first.at + first.size, length - 9 - first.size};
    size_t numbers = size / word;
    if (count == numbers) {
        if (first.size > 0 || !read_list(second, list, size, room)) return false;
        for (size_t i = 0; i < count; i++)
            add(chunk + i * word, word, number_at(list + i * word, word));
        return true;
    }
    if (count > numbers / 2 || !read_list(first, codes, 2 * count, room)) return false;
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) listed += number_at(codes + 2 * i, 2) % 32 == 31;
    if (!read_list(second, list, listed * word, room)) return false;
    for (size_t i = 0, next = 0, used = 0; i < count; i++, next++) {
        uint64_t code = number_at(codes + 2 * i, 2);
        next += code / 32;
        if (next >= numbers) return false;
        add(chunk + next * word, word,
            code % 32 < 31 ? code % 32 : number_at(list + word * used++, word));
    }
    return true;
}

bool plain_delta_apply(const uint8_t *delta, size_t length, uint8_t *chunk, size_t size) {
    if (length < 9 || size == 0) return false;
    uint8_t *room = calloc(3, size);
    if (room == NULL) abort();
    bool is_sound = apply(delta, length, chunk, size, room);
    free(room);
    return is_sound;
}
