/* What the engine knows of each dtype. dtype.c also defines the public cairn_dtype_* functions. */
#ifndef CAIRN_KERNELS_DTYPE_H
#define CAIRN_KERNELS_DTYPE_H

#include "cairn.h"

/* A real float type of 8 bits or more: the types that can be cast. */
bool dtype_is_float(cairn_dtype dtype);

/* Those, and the complex types. */
bool dtype_has_statistics(cairn_dtype dtype);

/* Bytes in one number (half an element of a complex type), and 1 for the packed types. */
unsigned dtype_word_size(cairn_dtype dtype);

#endif
