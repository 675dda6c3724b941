#include "kernels/cast.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/floats.h"
#include "support/support.h"

/* The number of the type that is nearest, by counting in units of its last place. */
static double nearest(const struct float_type *type, double number) {
    bool is_e8m0 = type->dtype == CAIRN_F8_E8M0;
    if (isnan(number) || (is_e8m0 && number <= 0)) return NAN;
    double rounded = number;
    if (isfinite(number) && number != 0) {
        int lowest = is_e8m0 ? -type->bias : 1 - type->bias;
        int unit = (ilogb(number) > lowest ? ilogb(number) : lowest) - type->mantissa_bits;
        double units = nearbyint(ldexp(number, -unit));
        rounded = ldexp(is_e8m0 ? fmax(units, 1) : units, unit);
    }
    if (fabs(rounded) > type->largest) {
        return type->specials == LIKE_IEEE ? copysign(INFINITY, number) : NAN;
    }
    return rounded == 0 && type->specials == MINUS_ZERO_NAN ? 0.0 : rounded;
}

static bool same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static void check_cast(const struct float_type *to, const struct float_type *from, const void *in,
                       size_t count) {
    char *unaligned = (char *)test_alloc(1 + count * to->bytes) + 1;
    cast_floats(to->dtype, unaligned, from->dtype, in, count);
    for (size_t i = 0; i < count; i++) {
        double number = value_of(from, code_at(from, in, i));
        double actual = value_of(to, code_at(to, unaligned, i));
        if (same(actual, nearest(to, number))) continue;
        FAIL("%s %a became %s %a, not %a", cairn_dtype_name(from->dtype), number,
             cairn_dtype_name(to->dtype), actual, nearest(to, number));
    }
    free(unaligned - 1);
}

/* Every code of the narrow types, and random ones of the wide. */
static void every_pair_of_types_rounds_to_nearest(void **state) {
    (void)state;
    test_random random = {test_seed(2)};
    const size_t count = (1 << 16) + 5;
    for (const struct float_type *from = float_types; from < float_types + FLOAT_TYPES; from++) {
        char *unaligned = (char *)test_alloc(1 + count * from->bytes) + 1;
        for (size_t i = 0; i < count; i++) {
            set_code(from, unaligned, i, from->bytes <= 2 ? i : test_random_next(&random));
        }
        for (size_t to = 0; to < FLOAT_TYPES; to++) {
            check_cast(&float_types[to], from, unaligned, from->bytes == 1 ? 256 : count);
        }
        free(unaligned - 1);
    }
}

/* A double just off a tie is where rounding twice, through a float, goes wrong. */
static void ties_go_to_even_and_their_neighbours_do_not(void **state) {
    (void)state;
    for (const struct float_type *to = float_types; to->bytes <= 2; to++) {
        for (uint64_t code = 1; code < UINT64_C(1) << 8 * to->bytes; code++) {
            double value = value_of(to, code);
            double half_step = (value - value_of(to, code - 1)) / 2;
            double tie = fabs(value) == to->largest ? value + half_step : value - half_step;
            double doubles[] = {tie, nextafter(tie, 0), nextafter(tie, 2 * tie), value - half_step};
            float floats[] = {(float)tie, nextafterf((float)tie, 0),
                              nextafterf((float)tie, 2 * (float)tie)};
            check_cast(to, float_type_of(CAIRN_F64), doubles, COUNT(doubles));
            check_cast(to, float_type_of(CAIRN_F32), floats, COUNT(floats));
        }
    }
}

static void codes_match_those_worked_out_on_paper(void **state) {
    (void)state;
    const struct {
        double number;
        cairn_dtype dtype;
        unsigned code;
    } cases[] = {
        {1, CAIRN_F16, 0x3c00},           {65520, CAIRN_F16, 0x7c00},
        {0x1p-24, CAIRN_F16, 0x0001},     {0x1p-25, CAIRN_F16, 0x0000},
        {-2, CAIRN_BF16, 0xc000},         {3.14159, CAIRN_BF16, 0x4049},
        {464, CAIRN_F8_E4M3, 0x7e},       {465, CAIRN_F8_E4M3, 0x7f},
        {-INFINITY, CAIRN_F8_E5M2, 0xfc}, {1, CAIRN_F8_E4M3FNUZ, 0x40},
        {-0.0, CAIRN_F8_E4M3FNUZ, 0x00},  {INFINITY, CAIRN_F8_E5M2FNUZ, 0x80},
        {3, CAIRN_F8_E8M0, 129},          {0, CAIRN_F8_E8M0, 0xff},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char out[2];
        test_context("%g as %s", cases[i].number, cairn_dtype_name(cases[i].dtype));
        cast_floats(cases[i].dtype, out, CAIRN_F64, &cases[i].number, 1);
        CHECK_EQUAL(code_at(float_type_of(cases[i].dtype), out, 0), cases[i].code);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_types_rounds_to_nearest),
        cmocka_unit_test(ties_go_to_even_and_their_neighbours_do_not),
        cmocka_unit_test(codes_match_those_worked_out_on_paper),
    };
    return TEST_MAIN(tests, argc, argv);
}
