#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/floats.h"
#include "kernels/statistics_paths.h"
#include "support/support.h"

#define FOR_EACH_TYPE \
    for (const struct float_type *type = float_types; type < float_types + FLOAT_TYPES; type++)

/* A long double holds the square of any double on the 64-bit machines that Linux runs on. */
static struct statistics plain_loop(const struct float_type *type, const void *data, size_t count) {
    struct statistics result = {.min = INFINITY, .max = -INFINITY};
    long double squares = 0;
    for (size_t i = 0; i < count; i++) {
        double number = value_of(type, code_at(type, data, i));
        result.nans += isnan(number) != 0;
        result.infinities += isinf(number) != 0;
        if (!isfinite(number)) continue;
        result.min = fmin(result.min, number);
        result.max = fmax(result.max, number);
        squares += (long double)number * number;
    }
    result.norm = (double)sqrtl(squares);
    return result;
}

static void check_statistics(struct statistics actual, struct statistics expected) {
    CHECK_EQUAL(actual.nans, expected.nans);
    CHECK_EQUAL(actual.infinities, expected.infinities);
    if (actual.min != expected.min) FAIL("min %a, not %a", actual.min, expected.min);
    if (actual.max != expected.max) FAIL("max %a, not %a", actual.max, expected.max);
    bool close =
        isfinite(expected.norm) && fabs(actual.norm - expected.norm) <= 2e-7 * expected.norm;
    if (actual.norm != expected.norm && !close) FAIL("norm %a, not %a", actual.norm, expected.norm);
}

static void check_both_paths(const struct float_type *type, const void *data, size_t count) {
    test_context("%zu of %s", count, cairn_dtype_name(type->dtype));
    struct statistics expected = plain_loop(type, data, count);
    check_statistics(statistics_scan(type->dtype, data, count * type->bytes), expected);
    check_statistics(statistics_scan_portable(type->dtype, data, count), expected);
}

/* Unaligned numbers of either sign, with magnitudes whose codes are in [lowest, lowest + span). */
static void check_codes(const struct float_type *type, size_t count, uint64_t lowest,
                        uint64_t span) {
    test_random random = {test_seed(3) + count};
    char *data = (char *)test_alloc(1 + count * type->bytes) + 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t sign = test_random_below(&random, 2) << (8 * type->bytes - 1);
        set_code(type, data, i, sign | (lowest + test_random_below(&random, span)));
    }
    check_both_paths(type, data, count);
    free(data - 1);
}

static uint64_t magnitudes(const struct float_type *type) {
    return UINT64_C(1) << (8 * type->bytes - 1);
}

static void any_bits_at_any_length_match_a_plain_loop(void **state) {
    (void)state;
    FOR_EACH_TYPE {
        for (size_t count = 0; count < 100; count++) check_codes(type, count, 0, magnitudes(type));
        check_codes(type, 70001, 0, magnitudes(type));
    }
}

/* From the subnormal numbers to the largest, and on to the infinities and NaNs. */
static void the_norm_is_right_at_every_scale(void **state) {
    (void)state;
    FOR_EACH_TYPE {
        uint64_t binade = UINT64_C(1) << type->mantissa_bits;
        for (uint64_t lowest = 0; lowest < magnitudes(type); lowest += binade) {
            check_codes(type, 165, lowest, binade);
        }
    }
}

static void the_norm_of_a_whole_chunk_does_not_drift(void **state) {
    (void)state;
    FOR_EACH_TYPE {
        uint64_t just_below_two = magnitudes(type) / 2 - 1;
        check_codes(type, (1 << 20) / type->bytes, just_below_two, 1);
    }
}

static void one_odd_number_is_found_wherever_it_lies(void **state) {
    (void)state;
    enum { LENGTH = 2 * 16384 + 77 };
    FOR_EACH_TYPE {
        uint64_t sign = magnitudes(type);
        uint64_t infinity = sign - (UINT64_C(1) << type->mantissa_bits);
        const uint64_t odd[] = {sign - 1, infinity, sign + infinity, sign + infinity - 1, sign, 1};
        char *data = test_alloc(LENGTH * type->bytes);
        for (size_t i = 0; i < COUNT(odd); i++) {
            for (size_t at = 0; at < 70; at++) {
                set_code(type, data, at, odd[i]);
                check_both_paths(type, data, 70);
                set_code(type, data, at, 0);
            }
            set_code(type, data, 20000, odd[i]);
            check_both_paths(type, data, LENGTH);
        }
        free(data);
    }
}

static void a_complex_element_counts_as_its_parts(void **state) {
    (void)state;
    const struct statistics expected = {.nans = 1, .infinities = 1, .min = -4, .max = 3, .norm = 5};
    const float floats[] = {3, -4, NAN, INFINITY};
    const double doubles[] = {3, -4, NAN, INFINITY};
    check_statistics(statistics_scan(CAIRN_C64, floats, sizeof floats), expected);
    check_statistics(statistics_scan(CAIRN_C128, doubles, sizeof doubles), expected);
}

static void other_dtypes_have_none(void **state) {
    (void)state;
    const struct statistics none = {.min = INFINITY, .max = -INFINITY};
    check_statistics(statistics_scan(CAIRN_I32, "integers", 8), none);
    check_statistics(statistics_scan(CAIRN_F4, "nibbles", 7), none);
    check_statistics(statistics_scan(CAIRN_F32, NULL, 0), none);
}

static void merging_neither_overflows_nor_underflows(void **state) {
    (void)state;
    const double scales[] = {1, DBL_MAX / 8, DBL_TRUE_MIN};
    for (size_t i = 0; i < COUNT(scales); i++) {
        double unit = scales[i];
        struct statistics total = statistics_empty();
        statistics_merge(&total, &(struct statistics){1, 2, 3 * unit, 3 * unit, 3 * unit});
        statistics_merge(&total, &(struct statistics){10, 20, -4 * unit, 0, 4 * unit});
        check_statistics(total, (struct statistics){11, 22, -4 * unit, 3 * unit, 5 * unit});
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bits_at_any_length_match_a_plain_loop),
        cmocka_unit_test(the_norm_is_right_at_every_scale),
        cmocka_unit_test(the_norm_of_a_whole_chunk_does_not_drift),
        cmocka_unit_test(one_odd_number_is_found_wherever_it_lies),
        cmocka_unit_test(a_complex_element_counts_as_its_parts),
        cmocka_unit_test(other_dtypes_have_none),
        cmocka_unit_test(merging_neither_overflows_nor_underflows),
    };
    return TEST_MAIN(tests, argc, argv);
}
