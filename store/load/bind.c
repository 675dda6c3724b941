#include "load/bind.h"

#include "base/numbers.h"
#include "kernels/dtype.h"
#include "model/thinning.h"
#include "sites/index.h"

struct binder {
    const struct bind_request *request;
    struct binding *binding;
    const struct layout *layout;
    const struct group *group;
};

static cairn_status check_missing(const struct binder *binder, cairn_error *error) {
    const struct wanted_names *wanted = binder->request->wanted;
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

/* Leaves the target with no shards if the tensor is to be skipped. */
static cairn_status choose_per_rank_shard(const struct binder *binder, struct target *target,
                                          cairn_error *error) {
    const cairn_load_options *options = binder->request->options;
    const char *name = target->entry->spec.name;
    bool by_number = options->per_rank == CAIRN_PER_RANK_FROM;
    int rank = by_number ? options->from_rank : binder->group->rank;
    bool resized = !by_number && binder->layout->ranks != (uint32_t)binder->group->size;
    target->shards = resized ? NULL : tensor_find_shard(target->source, NULL, (uint32_t)rank);
    target->shard_count = target->shards != NULL;
    if (target->shards != NULL || options->per_rank == CAIRN_PER_RANK_SKIP) return CAIRN_OK;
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

static cairn_status check_spec(const struct binder *binder, const struct target *target,
                               cairn_error *error) {
    const struct tensor_spec *wanted = &target->entry->spec;
    const struct tensor_spec *saved = &target->source->spec;
    const uint64_t *shape = spec_has_free_shape(saved)
                                ? shard_box(target->source, target->shards).extent
                                : saved->shape;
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

static void note_use(struct binding *binding, const struct target *target, struct name_use *use) {
    static const uint64_t origin[CAIRN_MAX_AXES];
    const struct entry *entry = target->entry;
    const struct tensor_spec *saved = &target->source->spec;
    if (entry->spec.dtype != saved->dtype) {
        uint64_t growth =
            divide_up(cairn_dtype_bits(entry->spec.dtype), cairn_dtype_bits(saved->dtype));
        binding->cast_growth = (unsigned)max_u64(binding->cast_growth, growth);
        use->cast = 1;
    }
    if (saved->sharing == CAIRN_PER_RANK) return;
    use->whole |= shape_compare(entry->spec.ndim, entry->box.extent, entry->spec.shape) == 0;
    use->first_element |=
        entry->bytes > 0 && shape_compare(entry->spec.ndim, entry->box.offset, origin) == 0;
}

static cairn_status bind_entry(const struct binder *binder, size_t index, cairn_error *error) {
    struct binding *binding = binder->binding;
    struct entry *entry = &state_entries(binder->request->state)[index];
    size_t name = binder->request->wanted->of_entry[index];
    struct name_use *use = &buffer_items(&binding->uses, struct name_use)[name];
    struct target target = {.entry = entry, .box = entry->box, .location = entry->location};
    bool found = binding->matches[name] != NULL;
    if (found) {
        target.source = &binder->layout->tensors[binding->matches[name]->source];
        target.shards = target.source->shards;
        target.shard_count = target.source->shard_count;
    }
    if (found && target.source->spec.sharing == CAIRN_PER_RANK) {
        cairn_status status = choose_per_rank_shard(binder, &target, error);
        if (status != CAIRN_OK) return status;
        found = target.shard_count > 0;
        use->skipped |= !found;
    }
    if (!found && binder->request->touched[index]) {
        return fail(error, CAIRN_MISMATCH, "it lacks \"%s\", which is already partly overwritten",
                    entry->spec.name);
    }
    cairn_status status = found ? check_spec(binder, &target, error) : CAIRN_OK;
    if (!found || status != CAIRN_OK) return status;

    const struct tensor_spec *spec = &entry->spec;
    note_use(binding, &target, use);
    if (spec->is_value) {
        target.box = shard_box(target.source, target.shards);
        target.location.data = malloc(target.box.extent[0] + 1);
        if (target.location.data == NULL) return fail_memory(error);
    }
    binding->targets[binding->count++] = target;
    return CAIRN_OK;
}

/* The address of a target that may share its memory with another, or else 0. */
static uintptr_t start_of(const struct target *target) {
    bool may_share = target->location.memory != CAIRN_FILE && !target->entry->spec.is_value;
    return may_share && target->entry->bytes > 0 ? (uintptr_t)target->location.data : 0;
}

/* By address, and the larger first. */
static int compare_addresses(const void *left, const void *right) {
    const struct target *a = left;
    const struct target *b = right;
    int order = compare_u64(start_of(a), start_of(b));
    if (order == 0) order = compare_u64(b->entry->bytes, a->entry->bytes);
    return order != 0 ? order : compare_u64((uintptr_t)a->entry, (uintptr_t)b->entry);
}

static bool is_same_view(const struct target *a, const struct target *b) {
    const struct tensor_spec *spec = &a->entry->spec;
    return start_of(a) == start_of(b) && a->shards == b->shards &&
           spec->dtype == b->entry->spec.dtype && spec->ndim == b->entry->spec.ndim &&
           shape_compare(spec->ndim, a->box.offset, b->box.offset) == 0 &&
           shape_compare(spec->ndim, a->box.extent, b->box.extent) == 0;
}

static void find_shared_memory(struct binding *binding) {
    sort(binding->targets, binding->count, sizeof *binding->targets, compare_addresses);
    struct target *cover = NULL; /* The target whose memory ends last, so far. */
    for (struct target *target = binding->targets; target < binding->targets + binding->count;
         target++) {
        if (start_of(target) == 0) continue;
        uintptr_t covered_to = cover != NULL ? start_of(cover) + cover->entry->bytes : 0;
        if (cover != NULL && start_of(target) < covered_to) {
            target->covered = start_of(target) + target->entry->bytes <= covered_to;
            target->compared = !is_same_view(target, cover);
            cover->compared |= !target->covered;
            binding->overlaps |= !target->covered;
        }
        if (!target->covered) cover = target;
    }
}

cairn_status bind_match(struct tier *tier, const struct bind_request *request,
                        const struct tensor **matches, cairn_error *error) {
    const struct index *index = tier_index(tier);
    const struct wanted_names *wanted = request->wanted;
    cairn_status status =
        match_names(&index->layout, request->naming, wanted->names, wanted->count, matches, error);
    for (size_t i = 0; status == CAIRN_OK && index->table.is_thinned && i < wanted->count; i++) {
        if (matches[i] != NULL && tensor_is_extra(&index->layout, matches[i])) matches[i] = NULL;
    }
    return status;
}

static cairn_status bind_locally(struct tier *tier, const struct binder *binder,
                                 cairn_error *error) {
    const struct bind_request *request = binder->request;
    const struct wanted_names *wanted = request->wanted;
    struct binding *binding = binder->binding;
    binding->matches = arena_new(&binding->arena, const struct tensor *, wanted->count);
    binding->targets = arena_new(&binding->arena, struct target, state_count(request->state));
    void *uses = buffer_extend(&binding->uses, wanted->count * sizeof(struct name_use));
    if (binding->arena.failed || uses == NULL) return fail_memory(error);
    memset(uses, 0, binding->uses.size);

    cairn_status status = bind_match(tier, request, binding->matches, error);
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

cairn_status bind_state(struct tier *tier, const struct bind_request *request,
                        struct binding *binding, cairn_error *error) {
    struct binder binder = {request, binding, &tier_index(tier)->layout, tier_group(tier)};
    cairn_status status = bind_locally(tier, &binder, error);
    status = keep_failure(
        status, group_reduce(tier_group(tier), status, &binding->uses, add_uses, NULL, error));
    for (size_t i = 0; i < binding->count && status == CAIRN_OK; i++) {
        struct target *target = &binding->targets[i];
        size_t name = request->wanted->of_entry[target->entry - state_entries(request->state)];
        const struct name_use *use = &buffer_items(&binding->uses, struct name_use)[name];
        target->popular = use->whole > 1;
        target->replicated = target->popular || use->first_element > 1;
    }
    return status;
}

void binding_keep_values(struct binding *binding) {
    for (struct target *target = binding->targets; target < binding->targets + binding->count;
         target++) {
        if (!target->entry->spec.is_value) continue;
        entry_take_value(target->entry, target->location.data, target->box.extent[0],
                         target->source->spec.tag);
        target->location.data = NULL;
    }
}

void binding_free(struct binding *binding) {
    for (size_t i = 0; i < binding->count; i++) {
        if (binding->targets[i].entry->spec.is_value) free(binding->targets[i].location.data);
    }
    buffer_free(&binding->uses);
    arena_free(&binding->arena);
}
