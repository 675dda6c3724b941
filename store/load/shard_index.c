#include "load/shard_index.h"

#include "base/numbers.h"

enum { SHARDS_IN_LEAF = 8 };

/* Node 1 is the root, and node n has the children 2n and 2n + 1. */
struct shard_index {
    const struct tensor *tensor;
    size_t first_leaf; /* A power of two, which is also the number of leaves. */
    struct interval {
        uint64_t low;
        uint64_t high;
    } * bounds; /* For each node, one for each axis. */
};

static struct interval *bounds_of(const struct shard_index *index, size_t node) {
    return &index->bounds[node * (size_t)index->tensor->spec.ndim];
}

static void widen(struct interval *bounds, struct interval part) {
    bounds->low = min_u64(bounds->low, part.low);
    bounds->high = max_u64(bounds->high, part.high);
}

static struct interval interval_of(struct box box, int axis) {
    return (struct interval){box.offset[axis], box.offset[axis] + box.extent[axis]};
}

static bool intersect(struct interval a, struct interval b) {
    return max_u64(a.low, b.low) < min_u64(a.high, b.high);
}

struct shard_index *shard_index_new(struct arena *arena, const struct tensor *tensor) {
    int ndim = tensor->spec.ndim;
    size_t leaves = 1;
    while (leaves * SHARDS_IN_LEAF < tensor->shard_count) leaves *= 2;
    struct shard_index *index = arena_new(arena, struct shard_index, 1);
    struct interval *bounds = arena_new(arena, struct interval, 2 * leaves * (size_t)ndim);
    if (index == NULL || bounds == NULL) return NULL;
    *index = (struct shard_index){tensor, leaves, bounds};
    for (size_t i = 0; i < 2 * leaves * (size_t)ndim; i++) bounds[i].low = UINT64_MAX;
    for (size_t i = 0; i < tensor->shard_count; i++) {
        struct interval *leaf = bounds_of(index, leaves + i / SHARDS_IN_LEAF);
        for (int axis = 0; axis < ndim; axis++) {
            widen(&leaf[axis], interval_of(shard_box(tensor, &tensor->shards[i]), axis));
        }
    }
    for (size_t node = 2 * leaves - 1; node > 1; node--) {
        for (int axis = 0; axis < ndim; axis++) {
            widen(&bounds_of(index, node / 2)[axis], bounds_of(index, node)[axis]);
        }
    }
    return index;
}

static void search(const struct shard_index *index, size_t node, struct box box,
                   struct buffer *found) {
    const struct tensor *tensor = index->tensor;
    for (int axis = 0; axis < tensor->spec.ndim; axis++) {
        if (!intersect(bounds_of(index, node)[axis], interval_of(box, axis))) return;
    }
    if (node < index->first_leaf) {
        search(index, 2 * node, box, found);
        search(index, 2 * node + 1, box, found);
        return;
    }
    size_t first = (node - index->first_leaf) * SHARDS_IN_LEAF;
    for (size_t i = first; i < min_u64(first + SHARDS_IN_LEAF, tensor->shard_count); i++) {
        const struct shard *shard = &tensor->shards[i];
        struct overlap overlap;
        if (overlap_find(tensor->spec.ndim, shard_box(tensor, shard), box, &overlap)) {
            put_bytes(found, &shard, sizeof(const struct shard *));
        }
    }
}

void shard_index_find(const struct shard_index *index, struct box box, struct buffer *found) {
    search(index, 1, box, found);
}
