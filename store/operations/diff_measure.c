#include "operations/diff_measure.h"

#include "base/numbers.h"
#include "kernels/cast.h"
#include "kernels/dtype.h"

enum { BLOCK_NUMBERS = 1024 };

static uint64_t count_differing(const unsigned char *a, const unsigned char *b, size_t bytes,
                                size_t width) {
    uint64_t count = 0;
    for (size_t at = 0; at < bytes; at += width) {
        unsigned differ = 0;
        for (size_t i = at; i < at + width; i++) differ |= a[i] ^ b[i];
        count += differ != 0;
    }
    return count;
}

/* A number that becomes, or ceases to be, NaN or infinite has changed infinitely. */
static void measure_block(cairn_change *change, const unsigned char *a, const unsigned char *b,
                          size_t count) {
    cairn_dtype dtype = change->after->dtype;
    if (!dtype_is_float(dtype)) dtype = dtype == CAIRN_C64 ? CAIRN_F32 : CAIRN_F64;
    double differences[BLOCK_NUMBERS];
    double after[BLOCK_NUMBERS];
    cast_floats(CAIRN_F64, differences, dtype, a, count);
    cast_floats(CAIRN_F64, after, dtype, b, count);
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        double difference =
            same_number(differences[i], after[i]) ? 0 : fabs(after[i] - differences[i]);
        differences[i] = isnan(difference) ? INFINITY : difference;
        if (differences[i] > largest) largest = differences[i];
    }
    /* The differences are divided by the largest, so that their squares neither overflow nor
     * underflow. */
    double sum = 1;
    if (largest > 0 && isfinite(largest)) {
        sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += (differences[i] / largest) * (differences[i] / largest);
    }
    change->largest = fmax(change->largest, largest);
    change->norm = hypot(change->norm, largest * sqrt(sum));
}

void diff_measure(cairn_change *change, const unsigned char *before, const unsigned char *after,
                  size_t bytes) {
    cairn_dtype dtype = change->after->dtype;
    change->elements += count_differing(before, after, bytes, (cairn_dtype_bits(dtype) + 7) / 8);
    if (!dtype_has_statistics(dtype)) return;
    size_t word = dtype_word_size(dtype);
    for (size_t at = 0; at < bytes; at += BLOCK_NUMBERS * word) {
        measure_block(change, before + at, after + at, min_u64((bytes - at) / word, BLOCK_NUMBERS));
    }
}
