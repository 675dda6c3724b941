#include "floats.h"

#include <float.h>
#include <string.h>
#include <strings.h>

enum { SPELLINGS = 4 };

static const struct float_type {
    cairn_dtype dtype;
    double largest;
    const char *spellings[SPELLINGS]; /* The first is torch's. */
} types[] = {
    {CAIRN_F16, 0x1.ffcp15, {"float16", "f16", "fp16", "half"}},
    {CAIRN_BF16, 0x1.fep127, {"bfloat16", "bf16"}},
    {CAIRN_F32, FLT_MAX, {"float32", "f32", "fp32"}},
    {CAIRN_F64, DBL_MAX, {"float64", "f64", "fp64", "double"}},
};
enum { TYPES = sizeof types / sizeof *types };

static const struct float_type *type_of(cairn_dtype dtype) {
    for (size_t i = 0; i < TYPES; i++) {
        if (types[i].dtype == dtype) return &types[i];
    }
    return NULL;
}

cairn_dtype safetensors_float_named(const char *name) {
    if (strncmp(name, "torch.", strlen("torch.")) == 0) name += strlen("torch.");
    for (size_t i = 0; i < TYPES; i++) {
        for (size_t j = 0; j < SPELLINGS && types[i].spellings[j] != NULL; j++) {
            if (strcasecmp(name, types[i].spellings[j]) == 0) return types[i].dtype;
        }
    }
    return 0;
}

const char *float_torch_name(cairn_dtype dtype) {
    const struct float_type *type = type_of(dtype);
    return type != NULL ? type->spellings[0] : NULL;
}

bool float_overflows(const cairn_tensor_info *saved, cairn_dtype dtype) {
    const struct float_type *type = type_of(dtype);
    const cairn_statistics *statistics = saved->statistics;
    return type != NULL && statistics != NULL &&
           (statistics->max > type->largest || statistics->min < -type->largest);
}
