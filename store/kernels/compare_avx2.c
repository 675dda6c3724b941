#include "kernels/compare.h"

#ifdef __x86_64__
#include <immintrin.h>

static inline uint64_t equal_bytes(const uint8_t *a, const uint8_t *b) {
    __m256i one = _mm256_loadu_si256((const __m256i *)a);
    __m256i other = _mm256_loadu_si256((const __m256i *)b);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(one, other));
}

void compare_blocks_avx2(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t blocks) {
    enum { HALF = COMPARE_BLOCK / 2 };
    for (size_t i = 0; i < blocks; i++, a += COMPARE_BLOCK, b += COMPARE_BLOCK)
        masks[i] = ~(equal_bytes(a, b) | equal_bytes(a + HALF, b + HALF) << HALF);
}
#endif
