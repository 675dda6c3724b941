#include "operations/diff_pairing.h"

#include "base/numbers.h"
#include "kernels/dtype.h"

struct pairing {
    cairn_change *changes;
    size_t count;
    bool measure;
};

static bool same_shape(int ndim, const uint64_t *a, const uint64_t *b) {
    return ndim == 0 || memcmp(a, b, (size_t)ndim * sizeof *a) == 0;
}

static bool same_ranks(const cairn_tensor_info *a, const cairn_tensor_info *b) {
    bool same = a->part_count == b->part_count;
    for (size_t i = 0; i < a->part_count && same; i++)
        same = a->parts[i]->rank == b->parts[i]->rank;
    return same;
}

static bool same_shapes(const cairn_tensor_info *a, const cairn_tensor_info *b) {
    bool same = a->ndim == b->ndim && same_shape(a->ndim, a->shape, b->shape);
    for (size_t i = 0; i < a->part_count && same; i++) {
        same = same_shape(a->ndim, a->parts[i]->shape, b->parts[i]->shape);
    }
    return same;
}

/* The norm is left out: its rounding depends on the sharding. */
static bool statistics_differ(const cairn_statistics *a, const cairn_statistics *b) {
    if (a == NULL || b == NULL) return false;
    return a->nans != b->nans || a->infinities != b->infinities || !same_number(a->min, b->min) ||
           !same_number(a->max, b->max);
}

/* Returns CAIRN_UNCHANGED if only a comparison of the bytes can show a change. */
static cairn_change_kind classify(const cairn_tensor_info *a, const cairn_tensor_info *b,
                                  bool measure) {
    if (a == NULL) return CAIRN_ADDED;
    if (b == NULL) return CAIRN_REMOVED;
    if (a->is_value != b->is_value) return CAIRN_RETYPED;
    if (!same_ranks(a, b)) return CAIRN_RESHAPED;
    if (a->is_value && a->tag != b->tag) return CAIRN_RETYPED;
    if (!same_shapes(a, b)) return a->is_value ? CAIRN_CHANGED : CAIRN_RESHAPED;
    if (a->dtype != b->dtype) return CAIRN_RETYPED;
    bool differ = !measure && statistics_differ(a->statistics, b->statistics);
    return differ ? CAIRN_CHANGED : CAIRN_UNCHANGED;
}

static void add_change(struct pairing *pairing, const cairn_tensor_info *before,
                       const cairn_tensor_info *after) {
    cairn_change_kind kind = classify(before, after, pairing->measure);
    bool measured = pairing->measure && kind == CAIRN_UNCHANGED && after != NULL &&
                    dtype_has_statistics(after->dtype);
    double size = measured ? 0 : NAN;
    pairing->changes[pairing->count++] = (cairn_change){
        .kind = kind, .before = before, .after = after, .largest = size, .norm = size};
}

/* Tensors of one version, in the order of their canonical and then their saved names. */
struct tensor_list {
    const cairn_tensor_info **items;
    size_t count;
};

static int compare_tensor_names(const void *left, const void *right) {
    const cairn_tensor_info *a = *(const cairn_tensor_info *const *)left;
    const cairn_tensor_info *b = *(const cairn_tensor_info *const *)right;
    int order = strcmp(a->canonical, b->canonical);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static struct tensor_list sorted_list(struct arena *arena, const cairn_listing *listing) {
    struct tensor_list list = {.items =
                                   arena_new(arena, const cairn_tensor_info *, listing->count)};
    if (list.items == NULL) return list;
    for (; list.count < listing->count; list.count++)
        list.items[list.count] = listing->items[list.count];
    qsort(list.items, list.count, sizeof *list.items, compare_tensor_names);
    return list;
}

static struct tensor_list take_name_group(struct tensor_list *rest, const char *canonical) {
    struct tensor_list list = {.items = rest->items};
    while (list.count < rest->count && strcmp(list.items[list.count]->canonical, canonical) == 0) {
        list.count++;
    }
    rest->items += list.count;
    rest->count -= list.count;
    return list;
}

/* As in a load, several names with one canonical name match only if both sides have the same. */
static void pair_name_groups(struct pairing *pairing, struct tensor_list before,
                             struct tensor_list after) {
    bool match = before.count == after.count;
    for (size_t i = 0; match && before.count > 1 && i < before.count; i++) {
        match = strcmp(before.items[i]->name, after.items[i]->name) == 0;
    }
    for (size_t i = 0; i < before.count; i++) {
        add_change(pairing, before.items[i], match ? after.items[i] : NULL);
    }
    for (size_t i = 0; !match && i < after.count; i++) add_change(pairing, NULL, after.items[i]);
}

cairn_change *diff_pair_tensors(struct arena *arena, const cairn_listing *before_listing,
                                const cairn_listing *after_listing, bool measure, size_t *count) {
    struct tensor_list before = sorted_list(arena, before_listing);
    struct tensor_list after = sorted_list(arena, after_listing);
    struct pairing pairing = {.changes = arena_new(arena, cairn_change, before.count + after.count),
                              .measure = measure};
    if (before.items == NULL || after.items == NULL || pairing.changes == NULL) return NULL;
    while (before.count > 0 || after.count > 0) {
        bool before_first =
            after.count == 0 ||
            (before.count > 0 && compare_tensor_names(before.items, after.items) < 0);
        const char *canonical = (before_first ? before : after).items[0]->canonical;
        pair_name_groups(&pairing, take_name_group(&before, canonical),
                         take_name_group(&after, canonical));
    }
    *count = pairing.count;
    return pairing.changes;
}
