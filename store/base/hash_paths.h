/* The forms of hash_bytes() for each instruction set. Some builds of libxxhash lack its own
 * run-time dispatch, so each form compiles xxHash into itself. */
#ifndef CAIRN_BASE_HASH_PATHS_H
#define CAIRN_BASE_HASH_PATHS_H

#include "base/hash.h"

struct hash hash_bytes_portable(const void *data, size_t size);
struct hash hash_bytes_avx2(const void *data, size_t size);

#endif
