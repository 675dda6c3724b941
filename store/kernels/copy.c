#include "kernels/copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { LINE = 64, SMALLEST_STREAM = 16 << 10 };

#ifdef __SSE2__

/* Other threads see the bytes only after end_streaming(). */
static void stream(uint8_t *to, const uint8_t *from, size_t size) {
    size_t done = -(uintptr_t)to % LINE;
    memcpy(to, from, done);
    for (; size - done >= LINE; done += LINE) {
        __m128i *out = (__m128i *)(to + done);
        const __m128i_u *in = (const __m128i_u *)(from + done);
        _mm_stream_si128(out, _mm_loadu_si128(in));
        _mm_stream_si128(out + 1, _mm_loadu_si128(in + 1));
        _mm_stream_si128(out + 2, _mm_loadu_si128(in + 2));
        _mm_stream_si128(out + 3, _mm_loadu_si128(in + 3));
    }
    memcpy(to + done, from + done, size - done);
}

static void end_streaming(void) {
    _mm_sfence();
}

#else

static void stream(uint8_t *to, const uint8_t *from, size_t size) {
    memcpy(to, from, size);
}

static void end_streaming(void) {
}

#endif

void copy_streaming(void *to, const void *from, size_t size) {
    if (size < SMALLEST_STREAM) {
        memcpy(to, from, size);
        return;
    }
    stream(to, from, size);
    end_streaming();
}

/* Inlined with a constant width, memcpy() is one move. The processor does not foresee rows that
 * lie in different pages, so each is fetched ahead. */
static inline __attribute__((always_inline)) void copy_short_rows(uint8_t *to, size_t to_pitch,
                                                                  const uint8_t *from,
                                                                  size_t from_pitch, size_t width,
                                                                  size_t rows) {
    enum { ROWS_AHEAD = 8 };
    for (size_t row = 0; row < rows; row++) {
        for (size_t at = 0; row + ROWS_AHEAD < rows && at < width; at += LINE) {
            __builtin_prefetch(to + (row + ROWS_AHEAD) * to_pitch + at, 1);
        }
        memcpy(to + row * to_pitch, from + row * from_pitch, width);
    }
}

void copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
               size_t rows) {
    if (rows == 1) {
        copy_streaming(to, from, width);
    } else if (width >= 16 * LINE) {
        for (size_t row = 0; row < rows; row++) {
            stream((uint8_t *)to + row * to_pitch, (const uint8_t *)from + row * from_pitch, width);
        }
        end_streaming();
    } else if (width == 2) {
        copy_short_rows(to, to_pitch, from, from_pitch, 2, rows);
    } else if (width == 4) {
        copy_short_rows(to, to_pitch, from, from_pitch, 4, rows);
    } else if (width == 8) {
        copy_short_rows(to, to_pitch, from, from_pitch, 8, rows);
    } else {
        copy_short_rows(to, to_pitch, from, from_pitch, width, rows);
    }
}
