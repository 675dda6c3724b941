/* Two passes over the descriptions sort the shards into one array for each tensor. Each tensor is
 * then checked and divided while its array is in cache. */
#include "model/merge.h"

#include "base/numbers.h"
#include "model/tiling.h"

/* A box that one rank holds. */
struct held_box {
    uint64_t *corners;
    uint32_t rank;
};

/* A tensor that is being assembled from the ranks' descriptions. */
struct partial_tensor {
    struct tensor_spec spec;
    uint32_t first_rank;
    const char *tied_to; /* The name that every rank so far ties it to, or NULL. */
    size_t held_count;
    size_t filled;
    struct held_box *held;
    uint64_t *corners;
};

struct merge {
    struct layout *layout;
    struct arena arena;
    struct buffer partials;
    struct map names;
    size_t last;              /* The index of the tensor that was found last. */
    uint64_t *bytes_to_write; /* Bytes that each slot has to write. */
};

/* One shard, as decoded from a description. */
struct described_shard {
    struct decoded_spec decoded;
    uint64_t corners[2 * CAIRN_MAX_AXES];
    const char *tied_to;
    bool is_stored; /* False for an empty box of a larger tensor, which is ignored. */
};

static bool read_described(struct reader *reader, struct described_shard *shard) {
    const struct tensor_spec *spec = &shard->decoded.spec;
    if (!spec_decode(reader, &shard->decoded)) return false;
    if (!spec_decode_box(reader, spec, shard->corners)) return false;
    shard->tied_to = get_text(reader, CAIRN_MAX_NAME);
    shard->is_stored =
        spec_has_free_shape(spec) || shape_elements(spec->ndim, shard->corners + spec->ndim) > 0;
    return !reader->failed;
}

static struct partial_tensor *find_partial(struct merge *merge, const char *name) {
    struct partial_tensor *partials = buffer_items(&merge->partials, struct partial_tensor);
    /* Ranks mostly list the same names in the same order. */
    size_t index = merge->last + 1;
    if (index >= merge->names.count || strcmp(partials[index].spec.name, name) != 0) {
        index = map_get(&merge->names, name, strlen(name));
        if (index == MAP_ABSENT) return NULL;
    }
    merge->last = index;
    return &partials[index];
}

static cairn_status add_partial(struct merge *merge, const struct tensor_spec *spec, uint32_t rank,
                                struct partial_tensor **partial, cairn_error *error) {
    struct arena *arena = &merge->layout->arena;
    if (merge->names.count >= CAIRN_MAX_TENSORS) {
        return fail(error, CAIRN_INVALID, "a version holds at most %d names", CAIRN_MAX_TENSORS);
    }
    merge->last = merge->names.count;
    *partial = buffer_extend(&merge->partials, sizeof **partial);
    if (*partial == NULL || !map_put(&merge->names, spec->name, strlen(spec->name), merge->last)) {
        return fail_memory(error);
    }
    **partial = (struct partial_tensor){.spec = *spec, .first_rank = rank};
    (*partial)->spec.name = arena_string(arena, spec->name);
    (*partial)->spec.shape = arena_copy(arena, spec->shape, (size_t)spec->ndim * sizeof(uint64_t));
    return arena->failed ? fail_memory(error) : CAIRN_OK;
}

static cairn_status check_agreement(const struct partial_tensor *partial,
                                    const struct tensor_spec *b, uint32_t rank,
                                    cairn_error *error) {
    const struct tensor_spec *a = &partial->spec;
    if (a->is_value != b->is_value || a->sharing != b->sharing || a->tag != b->tag) {
        const char *what = a->is_value != b->is_value ? "whether it is a value"
                           : a->sharing != b->sharing ? "how it is shared"
                                                      : "its tag";
        return fail(error, CAIRN_INVALID, "\"%s\": rank %u and rank %u disagree on %s", a->name,
                    partial->first_rank, rank, what);
    }
    if (a->dtype != b->dtype) {
        return fail(error, CAIRN_INVALID, "\"%s\" has dtype %s on rank %u but %s on rank %u",
                    a->name, cairn_dtype_name(a->dtype), partial->first_rank,
                    cairn_dtype_name(b->dtype), rank);
    }
    if (a->ndim != b->ndim && spec_has_free_shape(a)) {
        return fail(error, CAIRN_INVALID, "\"%s\" has %d axes on rank %u but %d on rank %u",
                    a->name, a->ndim, partial->first_rank, b->ndim, rank);
    }
    if (a->ndim != b->ndim || shape_compare(a->ndim, a->shape, b->shape) != 0) {
        return fail(error, CAIRN_INVALID, "\"%s\" has shape %s on rank %u but %s on rank %u",
                    a->name, shape_text(a->ndim, a->shape).text, partial->first_rank,
                    shape_text(b->ndim, b->shape).text, rank);
    }
    return CAIRN_OK;
}

static cairn_status count_held_boxes(struct merge *merge, struct reader reader, uint32_t rank,
                                     cairn_error *error) {
    while (reader_has_more(&reader)) {
        struct described_shard shard;
        if (!read_described(&reader, &shard)) {
            return fail(error, CAIRN_DISCONNECTED, "rank %u sent a malformed state", rank);
        }
        const struct tensor_spec *spec = &shard.decoded.spec;
        struct partial_tensor *partial = find_partial(merge, spec->name);
        cairn_status status = partial != NULL ? check_agreement(partial, spec, rank, error)
                                              : add_partial(merge, spec, rank, &partial, error);
        if (status != CAIRN_OK) return status;
        if (!shard.is_stored) continue;
        if (partial->held_count++ == 0) {
            partial->tied_to = shard.tied_to;
        } else if (partial->tied_to != NULL &&
                   (shard.tied_to == NULL || strcmp(shard.tied_to, partial->tied_to) != 0)) {
            partial->tied_to = NULL;
        }
    }
    return CAIRN_OK;
}

static void collect_held_boxes(struct merge *merge, struct reader reader, uint32_t rank) {
    struct described_shard shard;
    while (reader_has_more(&reader) && read_described(&reader, &shard)) {
        struct partial_tensor *partial = find_partial(merge, shard.decoded.spec.name);
        if (partial == NULL || !shard.is_stored) continue;
        size_t corner_count = 2 * (size_t)partial->spec.ndim;
        uint64_t *corners = partial->corners + partial->filled * corner_count;
        memcpy(corners, shard.corners, corner_count * sizeof *corners);
        partial->held[partial->filled++] = (struct held_box){corners, rank};
    }
}

/* Orders boxes by position. Zero means that they are replicas of one shard. */
static int compare_boxes(const struct tensor_spec *spec, const struct held_box *a,
                         const struct held_box *b) {
    if (spec->sharing == CAIRN_PER_RANK) return compare_u64(a->rank, b->rank);
    return shape_compare(2 * spec->ndim, a->corners, b->corners);
}

static int compare_boxes_then_ranks(const void *left, const void *right, void *spec) {
    const struct held_box *a = left;
    const struct held_box *b = right;
    int order = compare_boxes(spec, a, b);
    return order != 0 ? order : compare_u64(a->rank, b->rank);
}

/* Sort a tensor's held boxes, and count the distinct ones. */
static cairn_status sort_held_boxes(struct partial_tensor *partial, uint32_t *boxes,
                                    cairn_error *error) {
    struct tensor_spec *spec = &partial->spec;
    struct held_box *held = partial->held;
    size_t sorted = 1;
    while (sorted < partial->held_count &&
           compare_boxes_then_ranks(&held[sorted - 1], &held[sorted], spec) <= 0) {
        sorted++;
    }
    if (sorted < partial->held_count) {
        qsort_r(held, partial->held_count, sizeof *held, compare_boxes_then_ranks, spec);
    }
    *boxes = 0;
    for (size_t i = 0; i < partial->held_count; i++) {
        if (i == 0 || compare_boxes(spec, &held[i - 1], &held[i]) != 0) {
            ++*boxes;
        } else if (held[i - 1].rank == held[i].rank) {
            struct box box = {held[i].corners, held[i].corners + spec->ndim};
            return fail(error, CAIRN_INVALID, "rank %u gives the shard %s of \"%s\" twice",
                        held[i].rank, box_text(spec->ndim, box).text, spec->name);
        }
    }
    return CAIRN_OK;
}

/* Divide a shard's chunks in equal runs among its holders, beginning with the holder that has the
 * least to write so far. */
static void choose_writers(struct merge *merge, const struct tensor *tensor, struct shard *shard,
                           const struct held_box *holders) {
    uint64_t bytes = shard_bytes(tensor, shard);
    bool shared = shard->holders > 1 && tensor->spec.sharing == CAIRN_REPLICATED && bytes > 0;
    shard->writers = &shard->owner;
    shard->writer_count = 1;
    if (!shared) {
        merge->bytes_to_write[shard->owner] += bytes;
        return;
    }
    uint64_t chunks = divide_up(bytes, CHUNK_SIZE);
    shard->writer_count = (uint32_t)divide_up(chunks, divide_up(chunks, shard->holders));
    shard->writers = arena_new(&merge->layout->arena, uint32_t, shard->writer_count);
    if (shard->writers == NULL) return;
    size_t least_loaded = 0;
    for (size_t i = 1; i < shard->holders; i++) {
        if (merge->bytes_to_write[holders[i].rank] <
            merge->bytes_to_write[holders[least_loaded].rank])
            least_loaded = i;
    }
    uint64_t run = divide_up(chunks, shard->writer_count) * CHUNK_SIZE;
    for (size_t w = 0; w < shard->writer_count; w++) {
        shard->writers[w] = holders[(least_loaded + w) % shard->holders].rank;
        merge->bytes_to_write[shard->writers[w]] += min_u64(run, bytes - w * run);
    }
}

/* Whether two tensors can be tied, and the same ranks hold the same boxes of both. The boxes must
 * be sorted. */
static bool are_held_alike(const struct partial_tensor *a, const struct partial_tensor *b) {
    int ndim = a->spec.ndim;
    bool alike = specs_can_be_tied(&a->spec, &b->spec) && a->held_count == b->held_count &&
                 shape_compare(ndim, a->spec.shape, b->spec.shape) == 0;
    for (size_t i = 0; alike && i < a->held_count; i++) {
        alike = a->held[i].rank == b->held[i].rank &&
                shape_compare(2 * ndim, a->held[i].corners, b->held[i].corners) == 0;
    }
    return alike;
}

static cairn_status make_shards(struct merge *merge, struct partial_tensor *partial,
                                struct tensor *tensor, bool tied, cairn_error *error) {
    tensor->shards = arena_new(&merge->layout->arena, struct shard, tensor->shard_count);
    if (tensor->shards == NULL) return fail_memory(error);
    const struct held_box *held = partial->held;
    const struct held_box *end = held + partial->held_count;
    for (struct shard *shard = tensor->shards; held < end; held += shard->holders, shard++) {
        *shard = (struct shard){.corners = held->corners, .owner = held->rank, .holders = 1};
        while (held + shard->holders < end &&
               compare_boxes(&partial->spec, held, held + shard->holders) == 0) {
            shard->holders++;
        }
        if (!tied) choose_writers(merge, tensor, shard, held);
    }
    return merge->layout->arena.failed ? fail_memory(error) : CAIRN_OK;
}

static cairn_status check_tiling(const struct tensor *tensor, cairn_error *error) {
    const struct tensor_spec *spec = &tensor->spec;
    if (spec_has_free_shape(spec)) return CAIRN_OK;
    struct box *boxes = calloc(tensor->shard_count + 1, sizeof *boxes);
    if (boxes == NULL) return fail_memory(error);
    for (size_t i = 0; i < tensor->shard_count; i++) {
        boxes[i] = shard_box(tensor, &tensor->shards[i]);
    }
    struct tiling tiling;
    tiling_check(spec->ndim, spec->shape, boxes, tensor->shard_count, &tiling);
    free(boxes);

    if (tiling.verdict == TILING_EXACT) return CAIRN_OK;
    if (tiling.verdict == TILING_NO_MEMORY) return fail_memory(error);
    if (tiling.verdict == TILING_GAP) {
        return fail(error, CAIRN_INVALID, "\"%s\" of shape %s has a gap: no rank holds %s",
                    spec->name, shape_text(spec->ndim, spec->shape).text,
                    box_text(spec->ndim, (struct box){tiling.offset, tiling.extent}).text);
    }
    const struct shard *a = &tensor->shards[tiling.first];
    const struct shard *b = &tensor->shards[tiling.second];
    return fail(error, CAIRN_INVALID, "shards of \"%s\" overlap: %s on rank %u and %s on rank %u",
                spec->name, box_text(spec->ndim, shard_box(tensor, a)).text, a->owner,
                box_text(spec->ndim, shard_box(tensor, b)).text, b->owner);
}

static int compare_partials(const void *a, const void *b) {
    return strcmp(((const struct partial_tensor *)a)->spec.name,
                  ((const struct partial_tensor *)b)->spec.name);
}

static cairn_status make_tensors(struct merge *merge, cairn_error *error) {
    struct layout *layout = merge->layout;
    struct partial_tensor *partials = buffer_items(&merge->partials, struct partial_tensor);
    size_t count = merge->names.count;
    sort(partials, count, sizeof *partials, compare_partials);
    layout->tensors = arena_new(&layout->arena, struct tensor, count);
    if (layout->tensors == NULL) return fail_memory(error);

    cairn_status status = CAIRN_OK;
    for (; layout->count < count && status == CAIRN_OK; layout->count++) {
        struct partial_tensor *partial = &partials[layout->count];
        struct tensor *tensor = &layout->tensors[layout->count];
        *tensor = (struct tensor){.spec = partial->spec, .source = (uint32_t)layout->count};
        status = sort_held_boxes(partial, &tensor->shard_count, error);
        if (status != CAIRN_OK) break;
        /* The tensor that it is tied to has an earlier name, so it has been made already. */
        const struct tensor *tied_to =
            partial->tied_to != NULL ? layout_find(layout, partial->tied_to) : NULL;
        bool tied = tied_to != NULL && are_held_alike(&partials[tied_to->source], partial);
        if (tied) tensor->source = tied_to->source;
        status = make_shards(merge, partial, tensor, tied, error);
        if (status == CAIRN_OK) status = check_tiling(tensor, error);
    }
    return status;
}

static cairn_status allocate_held_boxes(struct merge *merge, cairn_error *error) {
    struct layout *layout = merge->layout;
    for (size_t i = 0; i < merge->names.count; i++) {
        struct partial_tensor *partial = &buffer_items(&merge->partials, struct partial_tensor)[i];
        size_t corner_count = partial->held_count * 2 * (size_t)partial->spec.ndim;
        partial->held = arena_new(&merge->arena, struct held_box, partial->held_count);
        partial->corners = arena_new(&layout->arena, uint64_t, corner_count);
    }
    merge->bytes_to_write = arena_new(&merge->arena, uint64_t, layout->ranks);
    return merge->arena.failed || layout->arena.failed ? fail_memory(error) : CAIRN_OK;
}

cairn_status merge_layout(struct layout *layout, const struct reader *descriptions, size_t ranks,
                          cairn_error *error) {
    layout->ranks = (uint32_t)ranks;
    layout->chunk_size = CHUNK_SIZE;
    struct merge merge = {.layout = layout};
    cairn_status status = CAIRN_OK;
    for (uint32_t rank = 0; rank < ranks && status == CAIRN_OK; rank++) {
        status = count_held_boxes(&merge, descriptions[rank], rank, error);
    }
    if (status == CAIRN_OK) status = allocate_held_boxes(&merge, error);
    for (uint32_t rank = 0; rank < ranks && status == CAIRN_OK; rank++) {
        collect_held_boxes(&merge, descriptions[rank], rank);
    }
    if (status == CAIRN_OK) status = make_tensors(&merge, error);
    map_free(&merge.names);
    buffer_free(&merge.partials);
    arena_free(&merge.arena);
    return status;
}
