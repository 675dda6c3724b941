/* Every conversion goes through double, which holds all values of the other types exactly. So
 * only the second step rounds. */
#include "kernels/cast.h"

#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "kernels/dtype.h"

enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023, BLOCK = 512 };

/* A signed float type of 8 or 16 bits with subnormal numbers. */
struct format {
    unsigned bytes;
    int mantissa_bits;
    int bias;
    unsigned largest;  /* The code of the largest finite number. */
    unsigned overflow; /* The code of infinity, or else `nan`. */
    unsigned nan;      /* In the types with no negative zero, this is the sign bit alone. */
};

static const struct format f16 = {2, 10, 15, 0x7bff, 0x7c00, 0x7e00};
static const struct format bf16 = {2, 7, 127, 0x7f7f, 0x7f80, 0x7fc0};
static const struct format e5m2 = {1, 2, 15, 0x7b, 0x7c, 0x7e};
static const struct format e4m3 = {1, 3, 7, 0x7e, 0x7f, 0x7f};
static const struct format e5m2fnuz = {1, 2, 16, 0x7f, 0x80, 0x80};
static const struct format e4m3fnuz = {1, 3, 8, 0x7f, 0x80, 0x80};

/* E8M0 is an exponent alone: it has no sign, no zero and no infinity. */
enum { E8M0_BIAS = 127, E8M0_NAN = 0xff };

static uint64_t bits_of(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static double from_bits(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static double power_of_two(int exponent) {
    return from_bits((uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA);
}

SPECIALISED unsigned sign_bit(struct format format) {
    return 1U << (format.bytes * 8 - 1);
}

/* ---- One number ------------------------------------------------------------------------------ */

SPECIALISED double decode(struct format format, unsigned code) {
    unsigned magnitude = code & (sign_bit(format) - 1);
    unsigned one = 1U << format.mantissa_bits;
    int exponent = (int)(magnitude >> format.mantissa_bits);
    unsigned significand = exponent == 0 ? magnitude : one + magnitude % one;
    exponent += exponent == 0;
    double number = significand * power_of_two(exponent - format.bias - format.mantissa_bits);
    if (magnitude > format.largest || code == format.nan) {
        number = magnitude == format.overflow && magnitude != format.nan ? INFINITY : NAN;
    }
    return from_bits(bits_of(number) | (uint64_t)(code != magnitude) << 63);
}

/* The nearest code, ties to even, as if the exponent had no upper bound. A carry out of the
 * mantissa lands in the exponent, where it belongs. */
SPECIALISED uint64_t round_magnitude(struct format format, double magnitude) {
    const uint64_t one = UINT64_C(1) << DOUBLE_MANTISSA;
    uint64_t bits = bits_of(magnitude);
    int above_subnormal = (int)(bits >> DOUBLE_MANTISSA) - DOUBLE_BIAS + format.bias - 1;
    int shift = DOUBLE_MANTISSA - format.mantissa_bits;
    if (above_subnormal < 0) {
        shift -= above_subnormal;
        above_subnormal = 0;
        if (shift > DOUBLE_MANTISSA + 1) return 0;
    }
    uint64_t significand = one + bits % one;
    uint64_t odd = significand >> shift & 1;
    uint64_t rounded = (significand + (UINT64_C(1) << (shift - 1)) - 1 + odd) >> shift;
    return ((uint64_t)above_subnormal << format.mantissa_bits) + rounded;
}

SPECIALISED unsigned encode(struct format format, double number) {
    unsigned sign = (unsigned)(bits_of(number) >> 63) * sign_bit(format);
    uint64_t magnitude = round_magnitude(format, fabs(number));
    if (magnitude > format.largest) return sign | (isnan(number) ? format.nan : format.overflow);
    if (magnitude == 0 && format.nan == sign_bit(format)) return 0;
    return sign | (unsigned)magnitude;
}

/* A tie goes up, since 2 is the even one of the significands 1 and 2. */
static uint8_t encode_e8m0(double number) {
    if (!(number > 0)) return E8M0_NAN;
    uint64_t rounded = bits_of(number) + (UINT64_C(1) << (DOUBLE_MANTISSA - 1));
    int code = (int)(rounded >> DOUBLE_MANTISSA) - DOUBLE_BIAS + E8M0_BIAS;
    if (code < 0) return 0;
    return code < E8M0_NAN ? (uint8_t)code : E8M0_NAN;
}

/* ---- Many numbers ---------------------------------------------------------------------------- */

SPECIALISED void decode_all(struct format format, double *out, const uint8_t *in, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint16_t code = in[i];
        if (format.bytes == 2) memcpy(&code, in + 2 * i, 2);
        out[i] = decode(format, code);
    }
}

SPECIALISED void encode_all(struct format format, uint8_t *out, const double *in, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint16_t code = (uint16_t)encode(format, in[i]);
        if (format.bytes == 2) {
            memcpy(out + 2 * i, &code, 2);
        } else {
            out[i] = (uint8_t)code;
        }
    }
}

/* BF16 is the upper half of an F32. These two loops use that, and are vectorised. */
static void widen_bf16(double *out, const uint8_t *in, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint16_t code;
        memcpy(&code, in + i * sizeof code, sizeof code);
        uint32_t bits = (uint32_t)code << 16;
        float number;
        memcpy(&number, &bits, sizeof number);
        out[i] = number;
    }
}

static void cast_f32_to_bf16(uint8_t *out, const uint8_t *in, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, in + i * sizeof bits, sizeof bits);
        bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
        uint32_t rounded = is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
        uint16_t code = (uint16_t)(rounded >> 16);
        memcpy(out + i * sizeof code, &code, sizeof code);
    }
}

static void widen(cairn_dtype dtype, double *out, const uint8_t *in, size_t count) {
    switch (dtype) {
    case CAIRN_F32:
        for (size_t i = 0; i < count; i++) {
            float number;
            memcpy(&number, in + i * sizeof number, sizeof number);
            out[i] = number;
        }
        break;
    case CAIRN_F8_E8M0:
        for (size_t i = 0; i < count; i++) {
            out[i] = in[i] == E8M0_NAN ? NAN : power_of_two(in[i] - E8M0_BIAS);
        }
        break;
    case CAIRN_F16:
        decode_all(f16, out, in, count);
        break;
    case CAIRN_BF16:
        widen_bf16(out, in, count);
        break;
    case CAIRN_F8_E5M2:
        decode_all(e5m2, out, in, count);
        break;
    case CAIRN_F8_E4M3:
        decode_all(e4m3, out, in, count);
        break;
    case CAIRN_F8_E5M2FNUZ:
        decode_all(e5m2fnuz, out, in, count);
        break;
    case CAIRN_F8_E4M3FNUZ:
        decode_all(e4m3fnuz, out, in, count);
        break;
    default:
        memcpy(out, in, count * sizeof *out);
    }
}

static void narrow(cairn_dtype dtype, uint8_t *out, const double *in, size_t count) {
    switch (dtype) {
    case CAIRN_F32:
        for (size_t i = 0; i < count; i++) {
            float number = (float)in[i];
            memcpy(out + i * sizeof number, &number, sizeof number);
        }
        break;
    case CAIRN_F8_E8M0:
        for (size_t i = 0; i < count; i++) out[i] = encode_e8m0(in[i]);
        break;
    case CAIRN_F16:
        encode_all(f16, out, in, count);
        break;
    case CAIRN_BF16:
        encode_all(bf16, out, in, count);
        break;
    case CAIRN_F8_E5M2:
        encode_all(e5m2, out, in, count);
        break;
    case CAIRN_F8_E4M3:
        encode_all(e4m3, out, in, count);
        break;
    case CAIRN_F8_E5M2FNUZ:
        encode_all(e5m2fnuz, out, in, count);
        break;
    case CAIRN_F8_E4M3FNUZ:
        encode_all(e4m3fnuz, out, in, count);
        break;
    default:
        memcpy(out, in, count * sizeof *in);
    }
}

void cast_floats(cairn_dtype to, void *out, cairn_dtype from, const void *in, size_t count) {
    if (from == CAIRN_F32 && to == CAIRN_BF16) {
        cast_f32_to_bf16(out, in, count);
        return;
    }
    size_t to_size = dtype_word_size(to);
    size_t from_size = dtype_word_size(from);
    double numbers[BLOCK];
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t part = count - done < BLOCK ? count - done : BLOCK;
        widen(from, numbers, (const uint8_t *)in + done * from_size, part);
        narrow(to, (uint8_t *)out + done * to_size, numbers, part);
    }
}
