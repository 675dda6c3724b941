/* Measuring a change: how many elements differ between two versions of a tensor and, for floats,
 * the largest difference and the L2 norm of the difference. */
#ifndef CAIRN_OPERATIONS_DIFF_MEASURE_H
#define CAIRN_OPERATIONS_DIFF_MEASURE_H

#include "cairn.h"

/* Add one range of the tensor to the totals in `change`. `before` and `after` hold `bytes` bytes
 * of that range from each version, in whole elements. */
void diff_measure(cairn_change *change, const unsigned char *before, const unsigned char *after,
                  size_t bytes);

#endif
