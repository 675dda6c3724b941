/* The float types that an export converts between: those of 16 bits or more. Narrower ones are
 * quantized weights, which mean nothing without their scales. */
#ifndef CAIRN_SAFETENSORS_FLOATS_H
#define CAIRN_SAFETENSORS_FLOATS_H

#include "safetensors.h"

/* Such as "bfloat16", or NULL if `dtype` is not one of them. */
const char *float_torch_name(cairn_dtype dtype);

/* Whether some finite element of the tensor is too large for the float type `dtype`. */
bool float_overflows(const cairn_tensor_info *saved, cairn_dtype dtype);

#endif
