#include "load/bind.h"

#include "base/numbers.h"
#include "kernels/dtype.h"

struct binder {
    const struct bind_request *request;
    struct binding *binding;
    const struct layout *layout;
    const struct group *group;
};

static cairn_status check_missing(const struct binder *binder, cairn_error *error) {
    const struct wanted *wanted = binder->request->wanted;
    const char *first = NULL;
    size_t missing = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        if (binder->binding->matches[i] == NULL && missing++ == 0) first = wanted->names[i];
    }
    if (wanted->count == 0) return fail(error, CAIRN_MISMATCH, "every rank's state is empty");
    bool none_match = missing == wanted->count;
    if (first == NULL || (binder->request->options->allow_missing && !none_match)) return CAIRN_OK;
    error_set(error, CAIRN_MISMATCH, "no such tensor as \"%s\"", first);
    if (missing > 1) {
        error_append(error, " (%zu of the %zu names wanted are missing)", missing, wanted->count);
    }
    match_suggest(binder->layout, binder->request->naming.table, first, error);
    return CAIRN_MISMATCH;
}

/* Leaves the want with no shards if the tensor is to be skipped. */
static cairn_status choose_part(const struct binder *binder, struct want *want,
                                cairn_error *error) {
    const cairn_load_options *options = binder->request->options;
    const char *name = want->entry->form.name;
    bool by_number = options->per_rank == CAIRN_PER_RANK_FROM;
    int rank = by_number ? options->from_rank : binder->group->rank;
    bool resized = !by_number && binder->layout->ranks != (uint32_t)binder->group->size;
    want->shards = resized ? NULL : tensor_find_shard(want->source, NULL, (uint32_t)rank);
    want->shard_count = want->shards != NULL;
    if (want->shards != NULL || options->per_rank == CAIRN_PER_RANK_SKIP) return CAIRN_OK;
    if (resized) {
        return fail(error, CAIRN_MISMATCH,
                    "\"%s\" is per-rank state of %u ranks, and this job has %d; skip it, or say "
                    "which saved rank's to read",
                    name, binder->layout->ranks, binder->group->size);
    }
    if (options->allow_missing) return CAIRN_OK;
    return fail(error, CAIRN_MISMATCH, "\"%s\" is per-rank state, and rank %d of %u saved none",
                name, rank, binder->layout->ranks);
}

static cairn_status check_form(const struct binder *binder, const struct want *want,
                               cairn_error *error) {
    const struct form *wanted = &want->entry->form;
    const struct form *saved = &want->source->form;
    const uint64_t *shape =
        form_has_free_shape(saved) ? shard_box(want->source, want->shards).extent : saved->shape;
    if (wanted->is_value && saved->is_value) return CAIRN_OK;
    if (wanted->is_value || (saved->is_value && wanted->dtype != CAIRN_U8)) {
        return fail(error, CAIRN_MISMATCH, "\"%s\" is wanted as a %s but was saved as a %s",
                    wanted->name, wanted->is_value ? "value" : "tensor",
                    saved->is_value ? "value" : "tensor");
    }
    if (wanted->ndim != saved->ndim || shape_compare(saved->ndim, wanted->shape, shape) != 0) {
        return fail(error, CAIRN_MISMATCH, "\"%s\" is wanted with shape %s but was saved with %s",
                    wanted->name, shape_text(wanted->ndim, wanted->shape).text,
                    shape_text(saved->ndim, shape).text);
    }
    bool castable = dtype_is_float(wanted->dtype) && dtype_is_float(saved->dtype);
    if (wanted->dtype == saved->dtype || (castable && binder->request->options->cast)) {
        return CAIRN_OK;
    }
    return fail(error, CAIRN_MISMATCH, "\"%s\" is wanted as %s but was saved as %s; %s",
                wanted->name, cairn_dtype_name(wanted->dtype), cairn_dtype_name(saved->dtype),
                castable ? "ask for a cast to convert it" : "only float types can be cast");
}

static cairn_status bind_entry(const struct binder *binder, size_t index, cairn_error *error) {
    struct binding *binding = binder->binding;
    struct entry *entry = &state_entries(binder->request->state)[index];
    size_t name = binder->request->wanted->of_entry[index];
    struct name_use *use = &buffer_items(&binding->uses, struct name_use)[name];
    struct want want = {.entry = entry, .box = entry->box, .location = entry->location};
    bool found = binding->matches[name] != NULL;
    if (found) {
        want.source = &binder->layout->tensors[binding->matches[name]->source];
        want.shards = want.source->shards;
        want.shard_count = want.source->shard_count;
    }
    if (found && want.source->form.sharing == CAIRN_PER_RANK) {
        cairn_status status = choose_part(binder, &want, error);
        if (status != CAIRN_OK) return status;
        found = want.shard_count > 0;
        use->skipped |= !found;
    }
    if (!found && binder->request->touched[index]) {
        return fail(error, CAIRN_MISMATCH, "it lacks \"%s\", which is already partly overwritten",
                    entry->form.name);
    }
    cairn_status status = found ? check_form(binder, &want, error) : CAIRN_OK;
    if (!found || status != CAIRN_OK) return status;

    const struct form *form = &entry->form;
    use->cast |= form->dtype != want.source->form.dtype;
    binding->casts |= use->cast;
    use->whole |= want.source->form.sharing != CAIRN_PER_RANK &&
                  shape_compare(form->ndim, entry->box.extent, form->shape) == 0;
    if (form->is_value) {
        want.box = shard_box(want.source, want.shards);
        want.location.data = malloc(want.box.extent[0] + 1);
        if (want.location.data == NULL) return fail_memory(error);
    }
    binding->wants[binding->count++] = want;
    return CAIRN_OK;
}

static uintptr_t start_of(const struct want *want) {
    bool may_share = want->location.memory != CAIRN_FILE && !want->entry->form.is_value;
    return may_share && want->entry->bytes > 0 ? (uintptr_t)want->location.data : 0;
}

/* By address, and the larger first. */
static int compare_places(const void *left, const void *right) {
    const struct want *a = left;
    const struct want *b = right;
    int order = compare_u64(start_of(a), start_of(b));
    if (order == 0) order = compare_u64(b->entry->bytes, a->entry->bytes);
    return order != 0 ? order : compare_u64((uintptr_t)a->entry, (uintptr_t)b->entry);
}

static bool is_same_view(const struct want *a, const struct want *b) {
    const struct form *form = &a->entry->form;
    return start_of(a) == start_of(b) && a->shards == b->shards &&
           form->dtype == b->entry->form.dtype && form->ndim == b->entry->form.ndim &&
           shape_compare(form->ndim, a->box.offset, b->box.offset) == 0 &&
           shape_compare(form->ndim, a->box.extent, b->box.extent) == 0;
}

static void find_shared_memory(struct binding *binding) {
    sort(binding->wants, binding->count, sizeof *binding->wants, compare_places);
    struct want *cover = NULL; /* The one that reaches furthest so far. */
    for (struct want *want = binding->wants; want < binding->wants + binding->count; want++) {
        if (start_of(want) == 0) continue;
        uintptr_t covered_to = cover != NULL ? start_of(cover) + cover->entry->bytes : 0;
        if (cover != NULL && start_of(want) < covered_to) {
            want->covered = start_of(want) + want->entry->bytes <= covered_to;
            want->compared = !is_same_view(want, cover);
            cover->compared |= !want->covered;
            binding->overlaps |= !want->covered;
        }
        if (!want->covered) cover = want;
    }
}

static cairn_status bind_here(const struct binder *binder, cairn_error *error) {
    const struct bind_request *request = binder->request;
    const struct wanted *wanted = request->wanted;
    struct binding *binding = binder->binding;
    binding->matches = arena_new(&binding->arena, const struct tensor *, wanted->count);
    binding->wants = arena_new(&binding->arena, struct want, state_count(request->state));
    void *uses = buffer_extend(&binding->uses, wanted->count * sizeof(struct name_use));
    if (binding->arena.failed || uses == NULL) return fail_memory(error);
    memset(uses, 0, binding->uses.size);

    cairn_status status = match_names(binder->layout, request->naming, wanted->names, wanted->count,
                                      binding->matches, error);
    if (status == CAIRN_OK) status = check_missing(binder, error);
    for (size_t i = 0; i < state_count(request->state) && status == CAIRN_OK; i++) {
        status = bind_entry(binder, i, error);
    }
    find_shared_memory(binding);
    return status;
}

static void add_uses(void *context, uint8_t *total, const uint8_t *part, size_t size) {
    (void)context;
    for (size_t i = 0; i < size; i++) total[i] = (uint8_t)min_u64((uint64_t)total[i] + part[i], 2);
}

cairn_status bind_state(cairn_store *store, const struct bind_request *request,
                        struct binding *binding, cairn_error *error) {
    struct binder binder = {request, binding, &store->index.layout, store->group};
    cairn_status status = bind_here(&binder, error);
    status = keep_failure(
        status, group_reduce(store->group, status, &binding->uses, add_uses, NULL, error));
    for (size_t i = 0; i < binding->count && status == CAIRN_OK; i++) {
        struct want *want = &binding->wants[i];
        size_t name = request->wanted->of_entry[want->entry - state_entries(request->state)];
        want->popular = buffer_items(&binding->uses, struct name_use)[name].whole > 1;
    }
    return status;
}

void binding_keep_values(struct binding *binding) {
    for (struct want *want = binding->wants; want < binding->wants + binding->count; want++) {
        if (!want->entry->form.is_value) continue;
        entry_take_value(want->entry, want->location.data, want->box.extent[0],
                         want->source->form.tag);
        want->location.data = NULL;
    }
}

void binding_free(struct binding *binding) {
    for (size_t i = 0; i < binding->count; i++) {
        if (binding->wants[i].entry->form.is_value) free(binding->wants[i].location.data);
    }
    buffer_free(&binding->uses);
    arena_free(&binding->arena);
}
