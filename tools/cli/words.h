/* Formats sizes, numbers, times and shapes for people. Each function returns its text by value, so
 * `as_bytes(n).text` is valid until the end of the statement. */
#ifndef CAIRN_CLI_WORDS_H
#define CAIRN_CLI_WORDS_H

#include "cairn.h"

struct words {
    char text[CAIRN_MAX_AXES * sizeof "18446744073709551615, " + 2];
};

struct words as_bytes(uint64_t bytes);                      /* 1.39 GiB */
struct words as_number(double number);                      /* 0.00125, nan */
struct words as_count(uint64_t count, const char *noun);    /* 1 tensor, 2 tensors */
struct words as_time(double seconds);                       /* 2025-03-01 14:05:09, local */
struct words as_duration(double seconds);                   /* 45 s, 20 min, 3.5 h */
struct words as_shape(int ndim, const uint64_t *shape);     /* [768, 3072] */
struct words as_version(const cairn_version_info *version); /* @17 (iteration 300) */

#endif
