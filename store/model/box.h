/* A box is a rectangular part of a row-major tensor: an offset and an extent on each axis. A shape
 * is the extents of the whole tensor. Positions and lengths here count elements, not bytes. */
#ifndef CAIRN_MODEL_BOX_H
#define CAIRN_MODEL_BOX_H

#include "cairn.h"

struct box {
    const uint64_t *offset;
    const uint64_t *extent;
};

/* Whether a tensor of this shape is within CAIRN_MAX_BYTES. If so, no product of the extents of a
 * box inside it overflows, even in bits. */
bool shape_fits(cairn_dtype dtype, int ndim, const uint64_t *shape);
uint64_t shape_elements(int ndim, const uint64_t *shape);
uint64_t shape_bytes(cairn_dtype dtype, int ndim, const uint64_t *shape);
int shape_compare(int ndim, const uint64_t *a, const uint64_t *b);

bool box_is_inside(int ndim, struct box box, const uint64_t *shape);
/* Whether every row of the box begins and ends on a byte boundary. This can be false only for
 * dtypes that are smaller than a byte. */
bool box_is_byte_aligned(cairn_dtype dtype, int ndim, struct box box, const uint64_t *shape);

/* The largest box that holds only elements of [first, end) of the flattened tensor and begins at
 * `first`. Returns its element count. The range must not be empty. */
uint64_t box_from_flat(int ndim, const uint64_t *shape, uint64_t first, uint64_t end,
                       uint64_t *offset, uint64_t *extent);

/* For messages: "[13, 7]" and "[0:4, 0:7]". */
struct box_text {
    char text[256];
};
struct box_text shape_text(int ndim, const uint64_t *shape);
struct box_text box_text(int ndim, struct box box);

/* An overlap is the elements that a stored box and a wanted box share, numbered in row-major order.
 * They form runs that are contiguous in both boxes, repeated along the outer axes. */
struct overlap {
    uint64_t elements;
    uint64_t run;
    uint64_t stored_start;
    uint64_t wanted_start;
    int axes;
    struct overlap_axis {
        uint64_t count;
        uint64_t stored_stride;
        uint64_t wanted_stride;
    } axis[CAIRN_MAX_AXES]; /* Innermost first. */
};

/* Compute the overlap of two boxes. Returns false if they share no element. */
bool overlap_find(int ndim, struct box stored, struct box wanted, struct overlap *overlap);

/* How many of the shared elements lie before `position` in the stored box. */
uint64_t overlap_before(const struct overlap *overlap, uint64_t position);

/* A block is a two-dimensional copy: `rows` runs of `width` elements. The first run starts at
 * position `stored` of the stored box and `wanted` of the wanted box, and each further run starts
 * one pitch later. */
struct block {
    uint64_t stored;
    uint64_t wanted;
    uint64_t width;
    uint64_t rows;
    uint64_t stored_pitch;
    uint64_t wanted_pitch;
};

/* The largest block of the shared elements [first, end) that begins at `first`. */
struct block overlap_block(const struct overlap *overlap, uint64_t first, uint64_t end);

#endif
