/* Small random boxes, and their elements one at a time. */
#ifndef TESTS_MODEL_BOXES_H
#define TESTS_MODEL_BOXES_H

#include "model/box.h"
#include "support/random.h"

enum { SMALL_AXES = 4, SMALL_SIDE = 5, SMALL_ELEMENTS = 5 * 5 * 5 * 5 };

struct small_box {
    int ndim;
    uint64_t offset[SMALL_AXES];
    uint64_t extent[SMALL_AXES];
};

static inline struct box as_box(const struct small_box *box) {
    return (struct box){box->offset, box->extent};
}

static inline struct small_box random_shape(test_random *random) {
    struct small_box whole = {.ndim = (int)test_random_below(random, SMALL_AXES + 1)};
    for (int axis = 0; axis < whole.ndim; axis++)
        whole.extent[axis] = 1 + test_random_below(random, SMALL_SIDE);
    return whole;
}

/* Not empty, and whole on about half of its axes. */
static inline struct small_box random_part(test_random *random, struct small_box box) {
    for (int axis = 0; axis < box.ndim; axis++) {
        if (test_random_below(random, 2)) continue;
        box.offset[axis] = test_random_below(random, box.extent[axis]);
        box.extent[axis] = 1 + test_random_below(random, box.extent[axis] - box.offset[axis]);
    }
    return box;
}

static inline uint64_t count_elements(const struct small_box *box) {
    uint64_t count = 1;
    for (int axis = 0; axis < box->ndim; axis++) count *= box->extent[axis];
    return count;
}

/* Where the nth element of `from` lies in `to`, or -1 if outside it. */
static inline int64_t locate(const struct small_box *from, uint64_t nth,
                             const struct small_box *to) {
    uint64_t position = 0;
    uint64_t stride = 1;
    for (int axis = from->ndim - 1; axis >= 0; axis--) {
        uint64_t at = from->offset[axis] + nth % from->extent[axis];
        if (at < to->offset[axis] || at >= to->offset[axis] + to->extent[axis]) return -1;
        position += (at - to->offset[axis]) * stride;
        stride *= to->extent[axis];
        nth /= from->extent[axis];
    }
    return (int64_t)position;
}

#endif
