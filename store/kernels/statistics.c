#include "kernels/statistics.h"

#include <math.h>

#include "base/cpu.h"
#include "kernels/cast.h"
#include "kernels/dtype.h"
#include "kernels/statistics_paths.h"

enum { BLOCK = 1024 };

struct statistics statistics_empty(void) {
    return (struct statistics){.min = INFINITY, .max = -INFINITY};
}

void statistics_merge(struct statistics *total, const struct statistics *part) {
    total->nans += part->nans;
    total->infinities += part->infinities;
    if (part->min < total->min) total->min = part->min;
    if (part->max > total->max) total->max = part->max;
    total->norm = hypot(total->norm, part->norm);
}

/* For numbers whose squares leave the range of a double. */
static double scaled_norm(const double *numbers, size_t count, double scale) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double scaled = numbers[i] * scale;
        if (isfinite(numbers[i])) sum += scaled * scaled;
    }
    return sqrt(sum) / scale;
}

static struct statistics scan_doubles(const double *numbers, size_t count) {
    struct statistics result = statistics_empty();
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double number = numbers[i];
        if (isfinite(number)) {
            result.min = number < result.min ? number : result.min;
            result.max = number > result.max ? number : result.max;
            sum += number * number;
        } else if (isnan(number)) {
            result.nans++;
        } else {
            result.infinities++;
        }
    }
    double largest = fmax(-result.min, result.max);
    result.norm = sqrt(sum);
    if (largest > 0x1p400) result.norm = scaled_norm(numbers, count, 0x1p-600);
    if (largest > 0 && largest < 0x1p-400) result.norm = scaled_norm(numbers, count, 0x1p600);
    return result;
}

struct statistics statistics_scan_portable(cairn_dtype dtype, const void *data, size_t count) {
    struct statistics total = statistics_empty();
    size_t word = dtype_word_size(dtype);
    double numbers[BLOCK];
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t length = count - done < BLOCK ? count - done : BLOCK;
        cast_floats(CAIRN_F64, numbers, dtype, (const char *)data + done * word, length);
        struct statistics part = scan_doubles(numbers, length);
        statistics_merge(&total, &part);
    }
    return total;
}

struct statistics statistics_scan(cairn_dtype dtype, const void *data, size_t size) {
    struct statistics total = statistics_empty();
    if (!dtype_has_statistics(dtype) || size == 0) return total;
    if (dtype == CAIRN_C64) dtype = CAIRN_F32;
    if (dtype == CAIRN_C128) dtype = CAIRN_F64;
    size_t word = dtype_word_size(dtype);
    size_t count = size / word;
    size_t done = 0;
#ifdef __x86_64__
    if (cpu_has_avx2()) done = statistics_scan_avx2(dtype, data, count, &total);
#endif
    if (done < count) {
        struct statistics rest =
            statistics_scan_portable(dtype, (const char *)data + done * word, count - done);
        statistics_merge(&total, &rest);
    }
    /* Which zero wins a comparison depends on the order. This makes it the positive one. */
    total.min += 0.0;
    total.max += 0.0;
    return total;
}
