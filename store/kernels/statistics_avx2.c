/* Statistics of the types that fit in a float. Each block gets a fast pass, which assumes that its
 * numbers are finite and that their squares are in range. The sum shows whether that was so. If
 * not, an exact pass does the block again. */
#include "kernels/statistics_paths.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <math.h>

#include "base/cpu.h"
#include "kernels/dtype.h"

enum { LANES = 8, STEP = 4 * LANES, BLOCK = 512 * STEP };

/* The running results of a block, for each lane of a vector. */
struct accumulators {
    __m256 min;
    __m256 max;
    __m256d low_squares;
    __m256d high_squares;
};

/* The results of all blocks so far. */
struct totals {
    uint64_t nans;
    uint64_t non_finite;
    float min;
    float max;
    double squares;
};

SPECIALISED __m128i load_as_high_bytes(const char *data) {
    return _mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadu_si64(data));
}

/* Moved one bit down, E4M3 reads as an F16 that is 256 times too small, except for its NaN. */
SPECIALISED __m256 load_e4m3(const char *data) {
    __m128i half = _mm_srai_epi16(load_as_high_bytes(data), 1);
    __m128i is_nan = _mm_cmpeq_epi16(half & _mm_set1_epi16(0x3f80), _mm_set1_epi16(0x3f80));
    half = _mm_andnot_si128(_mm_set1_epi16(0x4000), half) | is_nan;
    return _mm256_cvtph_ps(half) * _mm256_set1_ps(256);
}

/* Vector `index` of the data. The order of the numbers within a step does not matter. */
SPECIALISED __m256 load(cairn_dtype dtype, const char *data, size_t index) {
    switch (dtype) {
    case CAIRN_BF16: {
        __m256i pairs = _mm256_loadu_si256((const void *)(data + index / 2 * 32));
        return _mm256_castsi256_ps(index % 2 ? _mm256_and_si256(pairs, _mm256_set1_epi32(~0xffff))
                                             : _mm256_slli_epi32(pairs, 16));
    }
    case CAIRN_F16:
        return _mm256_cvtph_ps(_mm_loadu_si128((const void *)(data + index * 16)));
    case CAIRN_F8_E5M2:
        return _mm256_cvtph_ps(load_as_high_bytes(data + index * 8));
    case CAIRN_F8_E4M3:
        return load_e4m3(data + index * 8);
    default:
        return _mm256_loadu_ps((const void *)(data + index * 32));
    }
}

SPECIALISED __m256d low_half(__m256 numbers) {
    return _mm256_cvtps_pd(_mm256_castps256_ps128(numbers));
}

SPECIALISED __m256d high_half(__m256 numbers) {
    return _mm256_cvtps_pd(_mm256_extractf128_ps(numbers, 1));
}

/* As doubles, the squares of floats are exact and can neither overflow nor underflow. */
SPECIALISED void add_exact_squares(struct accumulators *running, __m256 a, __m256 b) {
    running->low_squares += _mm256_fmadd_pd(low_half(a), low_half(a), low_half(b) * low_half(b));
    running->high_squares +=
        _mm256_fmadd_pd(high_half(a), high_half(a), high_half(b) * high_half(b));
}

SPECIALISED void add_fast(struct accumulators *running, cairn_dtype dtype, const char *step) {
    __m256 a = load(dtype, step, 0);
    __m256 b = load(dtype, step, 1);
    __m256 c = load(dtype, step, 2);
    __m256 d = load(dtype, step, 3);
    running->min =
        _mm256_min_ps(_mm256_min_ps(_mm256_min_ps(a, b), _mm256_min_ps(c, d)), running->min);
    running->max =
        _mm256_max_ps(_mm256_max_ps(_mm256_max_ps(a, b), _mm256_max_ps(c, d)), running->max);
    if (dtype == CAIRN_F32) {
        add_exact_squares(running, a, b);
        add_exact_squares(running, c, d);
    } else {
        /* Narrow types hold too many numbers a byte to widen each. Three roundings cost 2e-7. */
        __m256 sum = _mm256_fmadd_ps(a, a, b * b) + _mm256_fmadd_ps(c, c, d * d);
        running->low_squares += low_half(sum);
        running->high_squares += high_half(sum);
    }
}

SPECIALISED unsigned count_set(__m256 mask) {
    return (unsigned)__builtin_popcount((unsigned)_mm256_movemask_ps(mask));
}

SPECIALISED void add_exactly(struct accumulators *running, __m256 numbers, struct totals *totals) {
    __m256 magnitudes = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), numbers);
    __m256 non_finite = _mm256_cmp_ps(magnitudes, _mm256_set1_ps(INFINITY), _CMP_NLT_UQ);
    totals->nans += count_set(_mm256_cmp_ps(numbers, numbers, _CMP_UNORD_Q));
    totals->non_finite += count_set(non_finite);
    /* All ones is a NaN, and given one, min and max yield their second operand. */
    running->min = _mm256_min_ps(_mm256_or_ps(numbers, non_finite), running->min);
    running->max = _mm256_max_ps(_mm256_or_ps(numbers, non_finite), running->max);
    add_exact_squares(running, _mm256_andnot_ps(non_finite, numbers), _mm256_setzero_ps());
}

SPECIALISED struct totals add_block(struct totals totals, cairn_dtype dtype, const char *data,
                                    size_t count, size_t word, bool exact) {
    struct accumulators running = {.min = _mm256_set1_ps(INFINITY),
                                   .max = _mm256_set1_ps(-INFINITY)};
    for (const char *step = data; step < data + count * word; step += STEP * word) {
        if (!exact) add_fast(&running, dtype, step);
        for (size_t i = 0; exact && i < STEP / LANES; i++) {
            add_exactly(&running, load(dtype, step, i), &totals);
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        totals.min = running.min[lane] < totals.min ? running.min[lane] : totals.min;
        totals.max = running.max[lane] > totals.max ? running.max[lane] : totals.max;
    }
    __m256d squares = running.low_squares + running.high_squares;
    totals.squares += squares[0] + squares[1] + squares[2] + squares[3];
    return totals;
}

/* Squares that underflow a float are lost, which matters only where the whole sum is tiny. */
SPECIALISED bool fast_pass_was_exact(const struct totals *totals, cairn_dtype dtype) {
    bool all_zero = totals->min == 0 && totals->max == 0;
    return isfinite(totals->squares) &&
           (dtype != CAIRN_BF16 || totals->squares > 0x1p-80 || all_zero);
}

SPECIALISED size_t scan(cairn_dtype dtype, const char *data, size_t count,
                        struct statistics *result) {
    struct totals totals = {.min = INFINITY, .max = -INFINITY};
    size_t word = dtype_word_size(dtype);
    count -= count % STEP;
    for (size_t done = 0; done < count; done += BLOCK) {
        const char *block = data + done * word;
        size_t length = count - done < BLOCK ? count - done : BLOCK;
        struct totals next = add_block(totals, dtype, block, length, word, false);
        if (!fast_pass_was_exact(&next, dtype))
            next = add_block(totals, dtype, block, length, word, true);
        totals = next;
    }
    *result = (struct statistics){.nans = totals.nans,
                                  .infinities = totals.non_finite - totals.nans,
                                  .min = totals.min,
                                  .max = totals.max,
                                  .norm = sqrt(totals.squares)};
    return count;
}

size_t statistics_scan_avx2(cairn_dtype dtype, const void *data, size_t count,
                            struct statistics *result) {
    switch (dtype) {
    case CAIRN_F32:
        return scan(CAIRN_F32, data, count, result);
    case CAIRN_BF16:
        return scan(CAIRN_BF16, data, count, result);
    case CAIRN_F16:
        return scan(CAIRN_F16, data, count, result);
    case CAIRN_F8_E5M2:
        return scan(CAIRN_F8_E5M2, data, count, result);
    case CAIRN_F8_E4M3:
        return scan(CAIRN_F8_E4M3, data, count, result);
    default:
        return 0;
    }
}

#endif
