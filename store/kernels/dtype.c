#include "kernels/dtype.h"

#include <string.h>

enum kind { OTHER, FLOAT, COMPLEX };

static const struct dtype {
    const char *name;
    unsigned bits;
    enum kind kind;
} dtypes[] = {
    [CAIRN_BOOL] = {"BOOL", 8, OTHER},
    [CAIRN_U8] = {"U8", 8, OTHER},
    [CAIRN_I8] = {"I8", 8, OTHER},
    [CAIRN_U16] = {"U16", 16, OTHER},
    [CAIRN_I16] = {"I16", 16, OTHER},
    [CAIRN_U32] = {"U32", 32, OTHER},
    [CAIRN_I32] = {"I32", 32, OTHER},
    [CAIRN_U64] = {"U64", 64, OTHER},
    [CAIRN_I64] = {"I64", 64, OTHER},
    [CAIRN_F16] = {"F16", 16, FLOAT},
    [CAIRN_BF16] = {"BF16", 16, FLOAT},
    [CAIRN_F32] = {"F32", 32, FLOAT},
    [CAIRN_F64] = {"F64", 64, FLOAT},
    [CAIRN_C64] = {"C64", 64, COMPLEX},
    [CAIRN_C128] = {"C128", 128, COMPLEX},
    [CAIRN_F8_E4M3] = {"F8_E4M3", 8, FLOAT},
    [CAIRN_F8_E5M2] = {"F8_E5M2", 8, FLOAT},
    [CAIRN_F8_E4M3FNUZ] = {"F8_E4M3FNUZ", 8, FLOAT},
    [CAIRN_F8_E5M2FNUZ] = {"F8_E5M2FNUZ", 8, FLOAT},
    [CAIRN_F8_E8M0] = {"F8_E8M0", 8, FLOAT},
    [CAIRN_F6_E2M3] = {"F6_E2M3", 6, OTHER},
    [CAIRN_F6_E3M2] = {"F6_E3M2", 6, OTHER},
    [CAIRN_F4] = {"F4", 4, OTHER},
};

enum { COUNT = sizeof dtypes / sizeof *dtypes };

/* The empty first entry is given for a number that is not a dtype. */
static const struct dtype *describe(cairn_dtype dtype) {
    return &dtypes[(unsigned)dtype < COUNT ? dtype : 0];
}

const char *cairn_dtype_name(cairn_dtype dtype) {
    return describe(dtype)->name;
}

cairn_dtype cairn_dtype_from_name(const char *name) {
    for (int dtype = 1; name != NULL && dtype < COUNT; dtype++) {
        if (strcmp(dtypes[dtype].name, name) == 0) return (cairn_dtype)dtype;
    }
    return (cairn_dtype)0;
}

unsigned cairn_dtype_bits(cairn_dtype dtype) {
    return describe(dtype)->bits;
}

bool dtype_is_float(cairn_dtype dtype) {
    return describe(dtype)->kind == FLOAT;
}

bool dtype_has_statistics(cairn_dtype dtype) {
    return describe(dtype)->kind != OTHER;
}

unsigned dtype_word_size(cairn_dtype dtype) {
    const struct dtype *entry = describe(dtype);
    if (entry->bits < 8) return 1;
    return entry->bits / (entry->kind == COMPLEX ? 16 : 8);
}
