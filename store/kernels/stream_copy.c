#include "kernels/stream_copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

enum { LINE = 64, SMALLEST_STREAM = 16 << 10 };

void stream_copy(void *to, const void *from, size_t size) {
    size_t done = 0;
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
    memcpy((uint8_t *)to + done, (const uint8_t *)from + done, size - done);
}

#else

void stream_copy(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
}

#endif
