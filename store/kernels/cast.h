/* Conversion between the float types. */
#ifndef CAIRN_KERNELS_CAST_H
#define CAIRN_KERNELS_CAST_H

#include "cairn.h"

/* Convert `count` elements at any alignment, rounding once, to nearest even. What a type with no
 * infinity cannot hold becomes NaN. Both dtypes satisfy dtype_is_float(). */
void cast_floats(cairn_dtype to, void *out, cairn_dtype from, const void *in, size_t count);

#endif
