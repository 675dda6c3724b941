/* The float types by their definitions, as a reference for the kernels. */
#ifndef TESTS_KERNELS_FLOATS_H
#define TESTS_KERNELS_FLOATS_H

#include <cairn.h>

enum specials {
    LIKE_IEEE,      /* The top exponent is for infinities and NaNs. */
    ALL_ONES_NAN,   /* No infinity. */
    MINUS_ZERO_NAN, /* No infinity and no negative zero. */
};

struct float_type {
    cairn_dtype dtype;
    size_t bytes;
    int mantissa_bits;
    int bias;
    enum specials specials;
    double largest; /* As published. */
};

enum { FLOAT_TYPES = 9 };

extern const struct float_type float_types[FLOAT_TYPES];

const struct float_type *float_type_of(cairn_dtype dtype);

double value_of(const struct float_type *type, uint64_t code);

uint64_t code_at(const struct float_type *type, const void *data, size_t index);
void set_code(const struct float_type *type, void *data, size_t index, uint64_t code);

#endif
