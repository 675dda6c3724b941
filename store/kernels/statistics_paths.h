/* The forms of statistics_scan() for each instruction set. They take `count` real numbers. */
#ifndef CAIRN_KERNELS_STATISTICS_PATHS_H
#define CAIRN_KERNELS_STATISTICS_PATHS_H

#include "kernels/statistics.h"

struct statistics statistics_scan_portable(cairn_dtype dtype, const void *data, size_t count);

/* Scans as many of the first numbers as suits it, which for some dtypes is none, and returns how
 * many. */
size_t statistics_scan_avx2(cairn_dtype dtype, const void *data, size_t count,
                            struct statistics *result);

#endif
