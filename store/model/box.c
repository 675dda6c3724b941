#include "model/box.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"

bool shape_fits(cairn_dtype dtype, int ndim, const uint64_t *shape) {
    uint64_t bits = cairn_dtype_bits(dtype);
    for (int axis = 0; axis < ndim; axis++) {
        if (__builtin_mul_overflow(bits, max_u64(shape[axis], 1), &bits)) return false;
    }
    return bits / 8 <= CAIRN_MAX_BYTES;
}

uint64_t shape_elements(int ndim, const uint64_t *shape) {
    uint64_t elements = 1;
    for (int axis = 0; axis < ndim; axis++) elements *= shape[axis];
    return elements;
}

uint64_t shape_bytes(cairn_dtype dtype, int ndim, const uint64_t *shape) {
    return shape_elements(ndim, shape) * cairn_dtype_bits(dtype) / 8;
}

int shape_compare(int ndim, const uint64_t *a, const uint64_t *b) {
    for (int axis = 0; axis < ndim; axis++) {
        if (a[axis] != b[axis]) return compare_u64(a[axis], b[axis]);
    }
    return 0;
}

bool box_is_inside(int ndim, struct box box, const uint64_t *shape) {
    for (int axis = 0; axis < ndim; axis++) {
        if (box.offset[axis] > shape[axis]) return false;
        if (box.extent[axis] > shape[axis] - box.offset[axis]) return false;
    }
    return true;
}

bool box_is_byte_aligned(cairn_dtype dtype, int ndim, struct box box, const uint64_t *shape) {
    if (shape_elements(ndim, box.extent) == 0) return true;
    uint64_t bits = cairn_dtype_bits(dtype);
    for (int axis = ndim - 1; axis >= 0; axis--) {
        if (box.extent[axis] != shape[axis]) {
            return ((box.offset[axis] * bits) | (box.extent[axis] * bits) | (shape[axis] * bits)) %
                       8 ==
                   0;
        }
        bits *= shape[axis];
    }
    return bits % 8 == 0;
}

uint64_t box_from_flat(int ndim, const uint64_t *shape, uint64_t first, uint64_t end,
                       uint64_t *offset, uint64_t *extent) {
    uint64_t elements = 1;
    uint64_t position = first;
    bool whole_so_far = true;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        offset[axis] = position % shape[axis];
        position /= shape[axis];
        extent[axis] = 1;
        if (whole_so_far) {
            extent[axis] = min_u64(shape[axis] - offset[axis], (end - first) / elements);
            elements *= extent[axis];
            whole_so_far = extent[axis] == shape[axis];
        }
    }
    return elements;
}

static struct box_text format_axes(int ndim, const uint64_t *offset, const uint64_t *extent) {
    struct box_text out = {"["};
    size_t used = 1;
    int axis = 0;
    for (; axis < ndim && used + 64 < sizeof out.text; axis++) {
        const char *comma = axis > 0 ? ", " : "";
        char *at = out.text + used;
        used += (size_t)(offset == NULL ? snprintf(at, 48, "%s%" PRIu64, comma, extent[axis])
                                        : snprintf(at, 48, "%s%" PRIu64 ":%" PRIu64, comma,
                                                   offset[axis], offset[axis] + extent[axis]));
    }
    (void)snprintf(out.text + used, sizeof out.text - used, "%s]", axis < ndim ? ", ..." : "");
    return out;
}

struct box_text shape_text(int ndim, const uint64_t *shape) {
    return format_axes(ndim, NULL, shape);
}

struct box_text box_text(int ndim, struct box box) {
    return format_axes(ndim, box.offset, box.extent);
}

bool overlap_find(int ndim, struct box stored, struct box wanted, struct overlap *overlap) {
    overlap->elements = overlap->run = 1;
    overlap->stored_start = overlap->wanted_start = 0;
    overlap->axes = 0;
    uint64_t stored_stride = 1;
    uint64_t wanted_stride = 1;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        uint64_t low = max_u64(stored.offset[axis], wanted.offset[axis]);
        uint64_t high = min_u64(stored.offset[axis] + stored.extent[axis],
                                wanted.offset[axis] + wanted.extent[axis]);
        if (low >= high) return false;
        uint64_t count = high - low;
        if (overlap->run == stored_stride && overlap->run == wanted_stride) {
            overlap->run *= count;
        } else if (count > 1) {
            overlap->axis[overlap->axes++] =
                (struct overlap_axis){count, stored_stride, wanted_stride};
        }
        overlap->elements *= count;
        overlap->stored_start += (low - stored.offset[axis]) * stored_stride;
        overlap->wanted_start += (low - wanted.offset[axis]) * wanted_stride;
        stored_stride *= stored.extent[axis];
        wanted_stride *= wanted.extent[axis];
    }
    return true;
}

uint64_t overlap_before(const struct overlap *overlap, uint64_t position) {
    if (position <= overlap->stored_start) return 0;
    position -= overlap->stored_start;
    uint64_t before = 0;
    uint64_t inner = overlap->elements;
    for (int i = overlap->axes - 1; i >= 0; i--) {
        const struct overlap_axis *axis = &overlap->axis[i];
        uint64_t index = position / axis->stored_stride;
        if (index >= axis->count) return before + inner;
        inner /= axis->count;
        before += index * inner;
        position %= axis->stored_stride;
    }
    return before + min_u64(position, overlap->run);
}

struct block overlap_block(const struct overlap *overlap, uint64_t first, uint64_t end) {
    uint64_t within = first % overlap->run;
    struct block block = {.stored = overlap->stored_start + within,
                          .wanted = overlap->wanted_start + within,
                          .width = min_u64(overlap->run - within, end - first),
                          .rows = 1};
    uint64_t rest = first / overlap->run;
    for (int i = 0; i < overlap->axes; i++) {
        const struct overlap_axis *axis = &overlap->axis[i];
        uint64_t index = rest % axis->count;
        rest /= axis->count;
        block.stored += index * axis->stored_stride;
        block.wanted += index * axis->wanted_stride;
        if (i == 0 && block.width == overlap->run) {
            block.rows = min_u64(axis->count - index, (end - first) / overlap->run);
            block.stored_pitch = axis->stored_stride;
            block.wanted_pitch = axis->wanted_stride;
        }
    }
    return block;
}
