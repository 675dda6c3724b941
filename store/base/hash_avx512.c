/* Implements hash_paths.h with AVX-512. */
#include "base/hash_body.h"

#ifdef __x86_64__
const struct hash_path hash_avx512 = {path_bytes, path_add};
#endif
