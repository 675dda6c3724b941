#include "kernels/floats.h"

#include <float.h>
#include <math.h>

const struct float_type float_types[FLOAT_TYPES] = {
    {CAIRN_F8_E4M3, 1, 3, 7, ALL_ONES_NAN, 448},
    {CAIRN_F8_E5M2, 1, 2, 15, LIKE_IEEE, 57344},
    {CAIRN_F8_E4M3FNUZ, 1, 3, 8, MINUS_ZERO_NAN, 240},
    {CAIRN_F8_E5M2FNUZ, 1, 2, 16, MINUS_ZERO_NAN, 57344},
    {CAIRN_F8_E8M0, 1, 0, 127, ALL_ONES_NAN, 0x1p127},
    {CAIRN_F16, 2, 10, 15, LIKE_IEEE, 65504},
    {CAIRN_BF16, 2, 7, 127, LIKE_IEEE, 0x1.fep127},
    {CAIRN_F32, 4, 23, 127, LIKE_IEEE, FLT_MAX},
    {CAIRN_F64, 8, 52, 1023, LIKE_IEEE, DBL_MAX},
};

const struct float_type *float_type_of(cairn_dtype dtype) {
    const struct float_type *type = float_types;
    while (type->dtype != dtype) type++;
    return type;
}

double value_of(const struct float_type *type, uint64_t code) {
    if (type->dtype == CAIRN_F8_E8M0) return code == 255 ? NAN : ldexp(1, (int)code - type->bias);
    uint64_t sign = UINT64_C(1) << (type->bytes * 8 - 1);
    uint64_t steps = UINT64_C(1) << type->mantissa_bits;
    uint64_t exponent = code % sign / steps;
    double fraction = (double)(code % steps) / (double)steps;
    double magnitude = exponent == 0 ? ldexp(fraction, 1 - type->bias)
                                     : ldexp(1 + fraction, (int)exponent - type->bias);
    if (type->specials == LIKE_IEEE && exponent == sign / steps - 1) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    }
    if (type->specials == ALL_ONES_NAN && code % sign == sign - 1) return NAN;
    if (type->specials == MINUS_ZERO_NAN && code == sign) return NAN;
    return code >= sign ? -magnitude : magnitude;
}

uint64_t code_at(const struct float_type *type, const void *data, size_t index) {
    const uint8_t *bytes = (const uint8_t *)data + index * type->bytes;
    uint64_t code = 0;
    for (size_t i = 0; i < type->bytes; i++) code |= (uint64_t)bytes[i] << 8 * i;
    return code;
}

void set_code(const struct float_type *type, void *data, size_t index, uint64_t code) {
    uint8_t *bytes = (uint8_t *)data + index * type->bytes;
    for (size_t i = 0; i < type->bytes; i++) bytes[i] = (uint8_t)(code >> 8 * i);
}
