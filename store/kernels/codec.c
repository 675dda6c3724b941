/* A compressed chunk is one byte that gives the word size (1, 2, 4 or 8), and then a plane for each
 * byte of a word, in the order of memory. Plane k holds byte k of every word. It is stored as a
 * little-endian u32 length and that many bytes: the plane itself if that is its length, and
 * otherwise one zstd frame. */
#include "kernels/codec.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "base/cpu.h"
#include "base/error.h"

enum { LARGEST_WORD = 8, LENGTH_BYTES = sizeof(uint32_t) };

struct codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *expander;
    size_t capacity;
    uint8_t planes[];
};

/* In trained weights, exponents are skewed but do not repeat in any order. Short matches would
 * cost both time and space, so zstd is tuned to use only its Huffman coder and long runs. */
static void tune(ZSTD_CCtx *compressor) {
    (void)ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, 1);
    (void)ZSTD_CCtx_setParameter(compressor, ZSTD_c_minMatch, 7);
    (void)ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, 6);
}

struct codec *codec_new(size_t capacity) {
    struct codec *codec = capacity <= UINT32_MAX ? malloc(sizeof *codec + capacity) : NULL;
    if (codec == NULL) return NULL;
    codec->capacity = capacity;
    codec->compressor = ZSTD_createCCtx();
    codec->expander = ZSTD_createDCtx();
    if (codec->compressor == NULL || codec->expander == NULL) {
        codec_free(codec);
        return NULL;
    }
    tune(codec->compressor);
    return codec;
}

void codec_free(struct codec *codec) {
    if (codec == NULL) return;
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->expander);
    free(codec);
}

/* ---- Regrouping ------------------------------------------------------------------------------ */

static bool divides_into_words(size_t size, unsigned word) {
    return (word == 1 || word == 2 || word == 4 || word == 8) && size % word == 0;
}

SPECIALISED void split_words(unsigned word, uint8_t *restrict planes, const uint8_t *restrict words,
                             size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (unsigned k = 0; k < word; k++) planes[k * count + i] = words[i * word + k];
    }
}

SPECIALISED void join_words(unsigned word, uint8_t *restrict words, const uint8_t *const *planes,
                            size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (unsigned k = 0; k < word; k++) words[i * word + k] = planes[k][i];
    }
}

static void split(unsigned word, uint8_t *planes, const uint8_t *words, size_t count) {
    if (word == 1) split_words(1, planes, words, count);
    if (word == 2) split_words(2, planes, words, count);
    if (word == 4) split_words(4, planes, words, count);
    if (word == 8) split_words(8, planes, words, count);
}

static void join(unsigned word, uint8_t *words, const uint8_t *const *planes, size_t count) {
    if (word == 1) join_words(1, words, planes, count);
    if (word == 2) join_words(2, words, planes, count);
    if (word == 4) join_words(4, words, planes, count);
    if (word == 8) join_words(8, words, planes, count);
}

/* ---- Compressing ----------------------------------------------------------------------------- */

/* Returns the bytes written, or 0 if they do not fit. */
static size_t put_plane(struct codec *codec, const uint8_t *plane, size_t count, uint8_t *out,
                        size_t room) {
    if (room <= LENGTH_BYTES) return 0;
    room -= LENGTH_BYTES;
    size_t length = ZSTD_compress2(codec->compressor, out + LENGTH_BYTES, room, plane, count);
    if (ZSTD_isError(length) || length >= count) {
        if (count > room) return 0;
        length = count;
        memcpy(out + LENGTH_BYTES, plane, count);
    }
    uint32_t encoded = htole32((uint32_t)length);
    memcpy(out, &encoded, LENGTH_BYTES);
    return LENGTH_BYTES + length;
}

size_t codec_compress_within(struct codec *codec, unsigned word, const void *in, size_t size,
                             void *out, size_t room) {
    if (room == 0 || size == 0 || size > codec->capacity) return 0;
    if (!divides_into_words(size, word)) word = 1;
    size_t count = size / word;
    split(word, codec->planes, in, count);

    uint8_t *bytes = out;
    size_t length = 0;
    bytes[length++] = (uint8_t)word;
    for (unsigned k = 0; k < word; k++) {
        size_t written =
            put_plane(codec, codec->planes + k * count, count, bytes + length, room - length);
        if (written == 0) return 0;
        length += written;
    }
    return length;
}

size_t codec_compress(struct codec *codec, unsigned word, const void *in, size_t size, void *out) {
    size_t length = codec_compress_within(codec, word, in, size, out, size);
    return length < size ? length : 0;
}

/* ---- Expanding ------------------------------------------------------------------------------- */

struct input {
    const uint8_t *next;
    size_t left;
};

/* Returns where the plane lies, in the input or in `room`, or NULL if it is malformed. */
static const uint8_t *take_plane(struct codec *codec, struct input *input, uint8_t *room,
                                 size_t count) {
    uint32_t length;
    if (input->left < LENGTH_BYTES) return NULL;
    memcpy(&length, input->next, LENGTH_BYTES);
    length = le32toh(length);
    if (length > input->left - LENGTH_BYTES) return NULL;
    const uint8_t *stored = input->next + LENGTH_BYTES;
    input->next = stored + length;
    input->left -= LENGTH_BYTES + (size_t)length;
    if (length == count) return stored;
    return ZSTD_decompressDCtx(codec->expander, room, count, stored, length) == count ? room : NULL;
}

static bool expand(struct codec *codec, const uint8_t *in, size_t length, uint8_t *out,
                   size_t size) {
    if (length == 0 || size > codec->capacity || !divides_into_words(size, in[0])) return false;
    unsigned word = in[0];
    size_t count = size / word;
    struct input input = {in + 1, length - 1};
    const uint8_t *planes[LARGEST_WORD];
    for (unsigned k = 0; k < word; k++) {
        planes[k] = take_plane(codec, &input, codec->planes + k * count, count);
        if (planes[k] == NULL) return false;
    }
    if (input.left != 0) return false;
    join(word, out, planes, count);
    return true;
}

cairn_status codec_expand(struct codec *codec, const void *in, size_t length, void *out,
                          size_t size, cairn_error *error) {
    if (expand(codec, in, length, out, size)) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "a compressed chunk does not expand to its %zu bytes", size);
}
