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

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline double seconds_now(void) {
    return seconds_on(CLOCK_MONOTONIC);
}

/* Add one of `parts` equal parts, of `count` elements each, of the vector "weight". */
static inline void add_vector(cairn_state *state, void *floats, uint64_t count, uint64_t part,
                              uint64_t parts) {
    cairn_shard shard = {.size = sizeof shard,
                         .name = "weight",
                         .dtype = CAIRN_F32,
                         .ndim = 1,
                         .shape = &(uint64_t){count * parts},
                         .offset = &(uint64_t){count * part},
                         .extent = &count,
                         .data = floats};
    cairn_error error;
    require_ok(cairn_state_add(state, &shard, &error), &error);
}

#endif
