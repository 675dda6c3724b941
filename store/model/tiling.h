/* Whether boxes cover a tensor exactly once. */
#ifndef CAIRN_MODEL_TILING_H
#define CAIRN_MODEL_TILING_H

#include "model/box.h"

struct tiling {
    enum { TILING_EXACT, TILING_GAP, TILING_OVERLAP, TILING_NO_MEMORY } verdict;
    uint64_t offset[CAIRN_MAX_AXES]; /* The first gap. */
    uint64_t extent[CAIRN_MAX_AXES];
    size_t first; /* Two boxes that overlap. */
    size_t second;
};

/* The boxes lie inside the shape and none is empty. Linear for sorted slabs and grids. */
void tiling_check(int ndim, const uint64_t *shape, const struct box *boxes, size_t count,
                  struct tiling *tiling);

#endif
