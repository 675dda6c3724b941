/* Helpers for rounding, comparing and sorting. */
#ifndef CAIRN_BASE_NUMBERS_H
#define CAIRN_BASE_NUMBERS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t a, uint64_t b) {
    return a / b + (a % b != 0);
}

static inline uint64_t round_up(uint64_t a, uint64_t multiple) {
    return divide_up(a, multiple) * multiple;
}

/* Like ==, except that NaN equals NaN. */
static inline bool same_number(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

/* Negative, zero or positive, as qsort() wants. */
static inline int compare_u64(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* A qsort() comparison for an array of strings. */
static inline int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Like qsort(), but `items` may be NULL when the array is empty. */
static inline void sort(void *items, size_t count, size_t size,
                        int (*compare)(const void *, const void *)) {
    if (count > 1) qsort(items, count, size, compare);
}

#endif
