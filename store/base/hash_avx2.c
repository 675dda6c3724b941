/* Implements hash_paths.h with AVX2. */
#include "base/hash_body.h"

#ifdef __x86_64__
const struct hash_path hash_avx2 = {path_bytes, path_add};
#endif
