#include "model/description.h"
#include "base/numbers.h"

static bool can_be_tied(const struct entry *entry) {
    return entry->bytes > 0 && !entry->spec.is_value && entry->location.memory != CAIRN_FILE;
}

/* Orders entries by the memory that they view. Zero means the same box at the same address. */
static int compare_views(const struct entry *a, const struct entry *b) {
    int ndim = a->spec.ndim;
    int order = compare_u64((uintptr_t)a->location.data, (uintptr_t)b->location.data);
    if (order == 0) order = compare_u64(a->location.memory, b->location.memory);
    if (order == 0) order = compare_u64(a->spec.dtype, b->spec.dtype);
    if (order == 0) order = compare_u64(a->spec.sharing, b->spec.sharing);
    if (order == 0) order = ndim - b->spec.ndim;
    if (order == 0) order = shape_compare(ndim, a->spec.shape, b->spec.shape);
    if (order == 0) order = shape_compare(ndim, a->box.offset, b->box.offset);
    if (order == 0) order = shape_compare(ndim, a->box.extent, b->box.extent);
    return order;
}

static int compare_views_then_names(const void *left, const void *right) {
    const struct entry *a = *(const struct entry *const *)left;
    const struct entry *b = *(const struct entry *const *)right;
    int order = compare_views(a, b);
    return order != 0 ? order : strcmp(a->spec.name, b->spec.name);
}

/* Find tied tensors. For each entry, gives the alphabetically first name that views the same
 * memory, or NULL if that is the entry's own name. */
static const char **find_ties(struct arena *arena, const cairn_state *state) {
    const struct entry *entries = state_entries(state);
    const struct entry **views = arena_new(arena, const struct entry *, state_count(state));
    const char **tied_to = arena_new(arena, const char *, state_count(state));
    if (arena->failed) return NULL;
    size_t count = 0;
    for (size_t i = 0; i < state_count(state); i++) {
        if (can_be_tied(&entries[i])) views[count++] = &entries[i];
    }
    sort(views, count, sizeof(const struct entry *), compare_views_then_names);
    for (size_t i = 1, first = 0; i < count; i++) {
        if (compare_views(views[first], views[i]) != 0) {
            first = i;
        } else {
            tied_to[views[i] - entries] = views[first]->spec.name;
        }
    }
    return tied_to;
}

cairn_status describe_state(struct buffer *description, const cairn_state *state,
                            cairn_error *error) {
    struct arena arena = {0};
    const char **tied_to = find_ties(&arena, state);
    for (size_t i = 0; tied_to != NULL && i < state_count(state); i++) {
        const struct entry *entry = &state_entries(state)[i];
        spec_encode(description, &entry->spec);
        spec_encode_box(description, &entry->spec, entry->box);
        put_text(description, tied_to[i]);
    }
    arena_free(&arena);
    return tied_to != NULL ? buffer_status(description, error) : fail_memory(error);
}
