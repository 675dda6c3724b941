#include "kernels/copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { LINE = 64, SMALLEST_STREAM = 16 << 10 };

void copy_streaming(void *to, const void *from, size_t size) {
    size_t done = 0;
#ifdef __SSE2__
    if (size >= SMALLEST_STREAM && (uintptr_t)to % LINE == 0) {
        __m128i *out = to;
        const __m128i_u *in = from;
        for (; size - done >= LINE; done += LINE, in += 4, out += 4) {
            _mm_stream_si128(out, _mm_loadu_si128(in));
            _mm_stream_si128(out + 1, _mm_loadu_si128(in + 1));
            _mm_stream_si128(out + 2, _mm_loadu_si128(in + 2));
            _mm_stream_si128(out + 3, _mm_loadu_si128(in + 3));
        }
        _mm_sfence();
    }
#endif
    memcpy((uint8_t *)to + done, (const uint8_t *)from + done, size - done);
}

/* Inlined with a constant width, memcpy() is one move. The processor does not foresee rows that
 * lie in different pages, so the start of each is fetched ahead. */
static inline __attribute__((always_inline)) void copy_each_row(uint8_t *to, size_t to_pitch,
                                                                const uint8_t *from,
                                                                size_t from_pitch, size_t width,
                                                                size_t rows) {
    enum { ROWS_AHEAD = 4, MOST_AHEAD = 16 * LINE };
    for (size_t row = 0; row < rows; row++) {
        for (size_t at = 0; row + ROWS_AHEAD < rows && at < width && at < MOST_AHEAD; at += LINE) {
            __builtin_prefetch(to + (row + ROWS_AHEAD) * to_pitch + at, 1);
        }
        memcpy(to + row * to_pitch, from + row * from_pitch, width);
    }
}

void copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
               size_t rows) {
    if (width == 2) {
        copy_each_row(to, to_pitch, from, from_pitch, 2, rows);
    } else if (width == 4) {
        copy_each_row(to, to_pitch, from, from_pitch, 4, rows);
    } else if (width == 8) {
        copy_each_row(to, to_pitch, from, from_pitch, 8, rows);
    } else {
        copy_each_row(to, to_pitch, from, from_pitch, width, rows);
    }
}
