/* What the benchmarks in C share. */
#ifndef TOOLS_BENCH_COMMON_H
#define TOOLS_BENCH_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cairn.h"

static inline void require(bool condition, const char *failure) {
    if (condition) return;
    fprintf(stderr, "%s\n", failure);
    exit(1);
}

static inline void require_ok(cairn_status status, const cairn_error *error) {
    require(status == CAIRN_OK, error->message);
}

static inline uint64_t parse_count(const char *text) {
    char *end = NULL;
    uint64_t count = strtoull(text, &end, 10);
    require(count > 0 && *end == '\0', "an argument is not a count");
    return count;
}

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
