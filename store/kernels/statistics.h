/* The statistics of float data are its counts of NaNs and infinities, its range and its norm. Those
 * of separate chunks and ranks can be merged. */
#ifndef CAIRN_KERNELS_STATISTICS_H
#define CAIRN_KERNELS_STATISTICS_H

#include "cairn.h"

struct statistics {
    uint64_t nans;
    uint64_t infinities;
    double min;  /* Over finite numbers; +infinity if there are none. */
    double max;  /* Likewise; -infinity. */
    double norm; /* L2 over finite numbers. It overflows only if the true norm does. */
};

struct statistics statistics_empty(void);

/* Of `size` bytes at any alignment. Empty for a dtype that has no statistics. */
struct statistics statistics_scan(cairn_dtype dtype, const void *data, size_t size);

void statistics_merge(struct statistics *total, const struct statistics *part);

#endif
