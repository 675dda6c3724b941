/* Boxes tile a tensor if each of its elements lies in exactly one of them. */
#ifndef CAIRN_MODEL_TILING_H
#define CAIRN_MODEL_TILING_H

#include "model/box.h"

struct tiling {
    enum { TILING_EXACT, TILING_GAP, TILING_OVERLAP, TILING_NO_MEMORY } verdict;
    uint64_t offset[CAIRN_MAX_AXES]; /* For TILING_GAP: the first box that nothing covers. */
    uint64_t extent[CAIRN_MAX_AXES];
    size_t first; /* For TILING_OVERLAP: the indexes of two boxes that overlap. */
    size_t second;
};

/* Check whether the boxes tile the shape. They must lie inside it, and none may be empty. Takes
 * linear time for sorted slabs and grids. */
void tiling_check(int ndim, const uint64_t *shape, const struct box *boxes, size_t count,
                  struct tiling *tiling);

#endif
