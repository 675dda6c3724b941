/* The forms of statistics_scan() for each instruction set. They take `count` real numbers. */
#ifndef CAIRN_KERNELS_STATISTICS_PATHS_H
#define CAIRN_KERNELS_STATISTICS_PATHS_H

#include "kernels/statistics.h"

struct statistics statistics_scan_portable(cairn_dtype dtype, const void *data, size_t count);

/* Scans a whole number of vectors from the start, and returns how many numbers that was. For a
 * dtype that it does not support, that is 0, and `result` is left alone. */
size_t statistics_scan_avx2(cairn_dtype dtype, const void *data, size_t count,
                            struct statistics *result);

#endif
