/* A sweep along the first axis cuts the tensor into slabs in which no box begins or ends. The
 * boxes that cross a slab must then tile its remaining axes, which is the same problem again. */
#include "model/tiling.h"

#include "base/numbers.h"

struct sweep {
    int ndim;
    const uint64_t *shape;
    const struct box *boxes;
    size_t count;
    size_t *lists; /* `count` box numbers for each axis, and one more list. */
    int sort_axis;
    struct tiling *tiling;
};

static int compare_starts(const void *a, const void *b, void *context) {
    const struct sweep *sweep = context;
    return compare_u64(sweep->boxes[*(const size_t *)a].offset[sweep->sort_axis],
                       sweep->boxes[*(const size_t *)b].offset[sweep->sort_axis]);
}

static void sort_by_start(struct sweep *sweep, int axis, size_t *list, size_t count) {
    sweep->sort_axis = axis;
    for (size_t i = 1; i < count; i++) {
        if (compare_starts(&list[i - 1], &list[i], sweep) > 0) {
            qsort_r(list, count, sizeof *list, compare_starts, sweep);
            return;
        }
    }
}

static uint64_t end_of(const struct sweep *sweep, size_t box, int axis) {
    return sweep->boxes[box].offset[axis] + sweep->boxes[box].extent[axis];
}

static void report_gap(const struct sweep *sweep, int axis) {
    sweep->tiling->verdict = TILING_GAP;
    for (; axis < sweep->ndim; axis++) {
        sweep->tiling->offset[axis] = 0;
        sweep->tiling->extent[axis] = sweep->shape[axis];
    }
}

/* Check the first `count` boxes of this axis's list. Those that cross the current slab are kept
 * in the next axis's list. */
static void check_axis(struct sweep *sweep, int axis, size_t count) { // NOLINT(misc-no-recursion)
    struct tiling *tiling = sweep->tiling;
    size_t *list = sweep->lists + (size_t)axis * sweep->count;
    if (count == 0) {
        report_gap(sweep, axis);
        return;
    }
    if (axis == sweep->ndim) {
        if (count == 1) return;
        tiling->verdict = TILING_OVERLAP;
        tiling->first = min_u64(list[0], list[1]);
        tiling->second = max_u64(list[0], list[1]);
        return;
    }
    sort_by_start(sweep, axis, list, count);
    size_t *crossing = list + sweep->count;
    size_t crossers = 0;
    size_t next = 0;
    for (uint64_t at = 0; at < sweep->shape[axis] && tiling->verdict == TILING_EXACT;) {
        size_t kept = 0;
        for (size_t i = 0; i < crossers; i++) {
            if (end_of(sweep, crossing[i], axis) > at) crossing[kept++] = crossing[i];
        }
        for (; next < count && sweep->boxes[list[next]].offset[axis] == at; next++) {
            crossing[kept++] = list[next];
        }
        crossers = kept;

        uint64_t end = next < count ? sweep->boxes[list[next]].offset[axis] : sweep->shape[axis];
        for (size_t i = 0; i < crossers; i++) end = min_u64(end, end_of(sweep, crossing[i], axis));
        tiling->offset[axis] = at;
        tiling->extent[axis] = end - at;
        check_axis(sweep, axis + 1, crossers);
        at = end;
    }
}

void tiling_check(int ndim, const uint64_t *shape, const struct box *boxes, size_t count,
                  struct tiling *tiling) {
    tiling->verdict = TILING_EXACT;
    if (shape_elements(ndim, shape) == 0) return;
    struct sweep sweep = {ndim, shape, boxes, count, .tiling = tiling};
    sweep.lists = calloc(((size_t)ndim + 1) * count + 1, sizeof *sweep.lists);
    if (sweep.lists == NULL) {
        tiling->verdict = TILING_NO_MEMORY;
        return;
    }
    for (size_t i = 0; i < count; i++) sweep.lists[i] = i;
    check_axis(&sweep, 0, count);
    free(sweep.lists);
}
