/* Two passes over the descriptions sort the shards into one array for each tensor. Each tensor is
 * then checked and divided while its array is in cache. */
#include "model/merge.h"

#include "base/numbers.h"
#include "model/tiling.h"

/* One rank's claim to a box. */
struct claim {
    uint64_t *corners;
    uint32_t rank;
};

struct draft {
    struct tensor_spec spec;
    uint32_t first_rank;
    const char *original; /* The name that every claim so far is tied to, or NULL. */
    size_t claim_count;
    size_t filled;
    struct claim *claims;
    uint64_t *corners;
};

struct merge {
    struct layout *layout;
    struct arena arena;
    struct buffer drafts;
    struct map names;
    size_t last;    /* The draft found last. */
    uint64_t *load; /* Bytes that each slot has to write. */
};

struct described {
    struct decoded_spec decoded;
    uint64_t corners[2 * CAIRN_MAX_AXES];
    const char *original;
    bool counts; /* Empty shards are ignored, except where they are a whole. */
};

static bool read_described(struct reader *reader, struct described *shard) {
    const struct tensor_spec *spec = &shard->decoded.spec;
    if (!spec_decode(reader, &shard->decoded)) return false;
    if (!spec_decode_box(reader, spec, shard->corners)) return false;
    shard->original = get_text(reader, CAIRN_MAX_NAME);
    shard->counts =
        spec_has_free_shape(spec) || shape_elements(spec->ndim, shard->corners + spec->ndim) > 0;
    return !reader->failed;
}

static struct draft *find_draft(struct merge *merge, const char *name) {
    struct draft *drafts = buffer_items(&merge->drafts, struct draft);
    /* Ranks mostly list the same names in the same order. */
    size_t index = merge->last + 1;
    if (index >= merge->names.count || strcmp(drafts[index].spec.name, name) != 0) {
        index = map_get(&merge->names, name, strlen(name));
        if (index == MAP_ABSENT) return NULL;
    }
    merge->last = index;
    return &drafts[index];
}

static cairn_status add_draft(struct merge *merge, const struct tensor_spec *spec, uint32_t rank,
                              struct draft **draft, cairn_error *error) {
    struct arena *arena = &merge->layout->arena;
    if (merge->names.count >= CAIRN_MAX_TENSORS) {
        return fail(error, CAIRN_INVALID, "a version holds at most %d names", CAIRN_MAX_TENSORS);
    }
    merge->last = merge->names.count;
    *draft = buffer_extend(&merge->drafts, sizeof **draft);
    if (*draft == NULL || !map_put(&merge->names, spec->name, strlen(spec->name), merge->last)) {
        return fail_memory(error);
    }
    **draft = (struct draft){.spec = *spec, .first_rank = rank};
    (*draft)->spec.name = arena_string(arena, spec->name);
    (*draft)->spec.shape = arena_copy(arena, spec->shape, (size_t)spec->ndim * sizeof(uint64_t));
    return arena->failed ? fail_memory(error) : CAIRN_OK;
}

static cairn_status check_agreement(const struct draft *draft, const struct tensor_spec *b,
                                    uint32_t rank, cairn_error *error) {
    const struct tensor_spec *a = &draft->spec;
    if (a->is_value != b->is_value || a->sharing != b->sharing || a->tag != b->tag) {
        const char *what = a->is_value != b->is_value ? "whether it is a value"
                           : a->sharing != b->sharing ? "how it is shared"
                                                      : "its tag";
        return fail(error, CAIRN_INVALID, "\"%s\": rank %u and rank %u disagree on %s", a->name,
                    draft->first_rank, rank, what);
    }
    if (a->dtype != b->dtype) {
        return fail(error, CAIRN_INVALID, "\"%s\" has dtype %s on rank %u but %s on rank %u",
                    a->name, cairn_dtype_name(a->dtype), draft->first_rank,
                    cairn_dtype_name(b->dtype), rank);
    }
    if (a->ndim != b->ndim && spec_has_free_shape(a)) {
        return fail(error, CAIRN_INVALID, "\"%s\" has %d axes on rank %u but %d on rank %u",
                    a->name, a->ndim, draft->first_rank, b->ndim, rank);
    }
    if (a->ndim != b->ndim || shape_compare(a->ndim, a->shape, b->shape) != 0) {
        return fail(error, CAIRN_INVALID, "\"%s\" has shape %s on rank %u but %s on rank %u",
                    a->name, shape_text(a->ndim, a->shape).text, draft->first_rank,
                    shape_text(b->ndim, b->shape).text, rank);
    }
    return CAIRN_OK;
}

static cairn_status count_claims(struct merge *merge, struct reader reader, uint32_t rank,
                                 cairn_error *error) {
    while (reader_has_more(&reader)) {
        struct described shard;
        if (!read_described(&reader, &shard)) {
            return fail(error, CAIRN_DISCONNECTED, "rank %u sent a malformed state", rank);
        }
        const struct tensor_spec *spec = &shard.decoded.spec;
        struct draft *draft = find_draft(merge, spec->name);
        cairn_status status = draft != NULL ? check_agreement(draft, spec, rank, error)
                                            : add_draft(merge, spec, rank, &draft, error);
        if (status != CAIRN_OK) return status;
        if (!shard.counts) continue;
        if (draft->claim_count++ == 0) {
            draft->original = shard.original;
        } else if (draft->original != NULL &&
                   (shard.original == NULL || strcmp(shard.original, draft->original) != 0)) {
            draft->original = NULL;
        }
    }
    return CAIRN_OK;
}

static void fill_claims(struct merge *merge, struct reader reader, uint32_t rank) {
    struct described shard;
    while (reader_has_more(&reader) && read_described(&reader, &shard)) {
        struct draft *draft = find_draft(merge, shard.decoded.spec.name);
        if (draft == NULL || !shard.counts) continue;
        size_t corner_count = 2 * (size_t)draft->spec.ndim;
        uint64_t *corners = draft->corners + draft->filled * corner_count;
        memcpy(corners, shard.corners, corner_count * sizeof *corners);
        draft->claims[draft->filled++] = (struct claim){corners, rank};
    }
}

/* Zero for replicas. */
static int compare_boxes(const struct tensor_spec *spec, const struct claim *a,
                         const struct claim *b) {
    if (spec->sharing == CAIRN_PER_RANK) return compare_u64(a->rank, b->rank);
    return shape_compare(2 * spec->ndim, a->corners, b->corners);
}

static int compare_claims(const void *left, const void *right, void *spec) {
    const struct claim *a = left;
    const struct claim *b = right;
    int order = compare_boxes(spec, a, b);
    return order != 0 ? order : compare_u64(a->rank, b->rank);
}

/* Sort the claims, and count the distinct boxes among them. */
static cairn_status sort_claims(struct draft *draft, uint32_t *boxes, cairn_error *error) {
    struct tensor_spec *spec = &draft->spec;
    struct claim *claims = draft->claims;
    size_t sorted = 1;
    while (sorted < draft->claim_count &&
           compare_claims(&claims[sorted - 1], &claims[sorted], spec) <= 0) {
        sorted++;
    }
    if (sorted < draft->claim_count) {
        qsort_r(claims, draft->claim_count, sizeof *claims, compare_claims, spec);
    }
    *boxes = 0;
    for (size_t i = 0; i < draft->claim_count; i++) {
        if (i == 0 || compare_boxes(spec, &claims[i - 1], &claims[i]) != 0) {
            ++*boxes;
        } else if (claims[i - 1].rank == claims[i].rank) {
            struct box box = {claims[i].corners, claims[i].corners + spec->ndim};
            return fail(error, CAIRN_INVALID, "rank %u gives the shard %s of \"%s\" twice",
                        claims[i].rank, box_text(spec->ndim, box).text, spec->name);
        }
    }
    return CAIRN_OK;
}

/* Deal a shard's chunks in equal runs to its holders, beginning with the least loaded. */
static void choose_writers(struct merge *merge, const struct tensor *tensor, struct shard *shard,
                           const struct claim *holders) {
    uint64_t bytes = shard_bytes(tensor, shard);
    bool shared = shard->holders > 1 && tensor->spec.sharing == CAIRN_REPLICATED && bytes > 0;
    shard->writers = &shard->owner;
    shard->writer_count = 1;
    if (!shared) {
        merge->load[shard->owner] += bytes;
        return;
    }
    uint64_t chunks = divide_up(bytes, CHUNK_SIZE);
    shard->writer_count = (uint32_t)divide_up(chunks, divide_up(chunks, shard->holders));
    shard->writers = arena_new(&merge->layout->arena, uint32_t, shard->writer_count);
    if (shard->writers == NULL) return;
    size_t idlest = 0;
    for (size_t i = 1; i < shard->holders; i++) {
        if (merge->load[holders[i].rank] < merge->load[holders[idlest].rank]) idlest = i;
    }
    uint64_t run = divide_up(chunks, shard->writer_count) * CHUNK_SIZE;
    for (size_t w = 0; w < shard->writer_count; w++) {
        shard->writers[w] = holders[(idlest + w) % shard->holders].rank;
        merge->load[shard->writers[w]] += min_u64(run, bytes - w * run);
    }
}

/* Whether the same ranks claim the same boxes of two like tensors. Their claims are sorted. */
static bool are_held_alike(const struct draft *a, const struct draft *b) {
    int ndim = a->spec.ndim;
    bool alike = specs_can_be_tied(&a->spec, &b->spec) && a->claim_count == b->claim_count &&
                 shape_compare(ndim, a->spec.shape, b->spec.shape) == 0;
    for (size_t i = 0; alike && i < a->claim_count; i++) {
        alike = a->claims[i].rank == b->claims[i].rank &&
                shape_compare(2 * ndim, a->claims[i].corners, b->claims[i].corners) == 0;
    }
    return alike;
}

static cairn_status make_shards(struct merge *merge, struct draft *draft, struct tensor *tensor,
                                bool tied, cairn_error *error) {
    tensor->shards = arena_new(&merge->layout->arena, struct shard, tensor->shard_count);
    if (tensor->shards == NULL) return fail_memory(error);
    const struct claim *claim = draft->claims;
    const struct claim *end = claim + draft->claim_count;
    for (struct shard *shard = tensor->shards; claim < end; claim += shard->holders, shard++) {
        *shard = (struct shard){.corners = claim->corners, .owner = claim->rank, .holders = 1};
        while (claim + shard->holders < end &&
               compare_boxes(&draft->spec, claim, claim + shard->holders) == 0) {
            shard->holders++;
        }
        if (!tied) choose_writers(merge, tensor, shard, claim);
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

static int compare_drafts(const void *a, const void *b) {
    return strcmp(((const struct draft *)a)->spec.name, ((const struct draft *)b)->spec.name);
}

static cairn_status make_tensors(struct merge *merge, cairn_error *error) {
    struct layout *layout = merge->layout;
    struct draft *drafts = buffer_items(&merge->drafts, struct draft);
    size_t count = merge->names.count;
    sort(drafts, count, sizeof *drafts, compare_drafts);
    layout->tensors = arena_new(&layout->arena, struct tensor, count);
    if (layout->tensors == NULL) return fail_memory(error);

    cairn_status status = CAIRN_OK;
    for (; layout->count < count && status == CAIRN_OK; layout->count++) {
        struct draft *draft = &drafts[layout->count];
        struct tensor *tensor = &layout->tensors[layout->count];
        *tensor = (struct tensor){.spec = draft->spec, .source = (uint32_t)layout->count};
        status = sort_claims(draft, &tensor->shard_count, error);
        if (status != CAIRN_OK) break;
        /* An original has the lower name, so it has been made already. */
        const struct tensor *original =
            draft->original != NULL ? layout_find(layout, draft->original) : NULL;
        bool tied = original != NULL && are_held_alike(&drafts[original->source], draft);
        if (tied) tensor->source = original->source;
        status = make_shards(merge, draft, tensor, tied, error);
        if (status == CAIRN_OK) status = check_tiling(tensor, error);
    }
    return status;
}

static cairn_status make_room(struct merge *merge, cairn_error *error) {
    struct layout *layout = merge->layout;
    for (size_t i = 0; i < merge->names.count; i++) {
        struct draft *draft = &buffer_items(&merge->drafts, struct draft)[i];
        size_t corner_count = draft->claim_count * 2 * (size_t)draft->spec.ndim;
        draft->claims = arena_new(&merge->arena, struct claim, draft->claim_count);
        draft->corners = arena_new(&layout->arena, uint64_t, corner_count);
    }
    merge->load = arena_new(&merge->arena, uint64_t, layout->ranks);
    return merge->arena.failed || layout->arena.failed ? fail_memory(error) : CAIRN_OK;
}

cairn_status merge_layout(struct layout *layout, const struct reader *descriptions, size_t ranks,
                          cairn_error *error) {
    layout->ranks = (uint32_t)ranks;
    layout->chunk_size = CHUNK_SIZE;
    struct merge merge = {.layout = layout};
    cairn_status status = CAIRN_OK;
    for (uint32_t rank = 0; rank < ranks && status == CAIRN_OK; rank++) {
        status = count_claims(&merge, descriptions[rank], rank, error);
    }
    if (status == CAIRN_OK) status = make_room(&merge, error);
    for (uint32_t rank = 0; rank < ranks && status == CAIRN_OK; rank++) {
        fill_claims(&merge, descriptions[rank], rank);
    }
    if (status == CAIRN_OK) status = make_tensors(&merge, error);
    map_free(&merge.names);
    buffer_free(&merge.drafts);
    arena_free(&merge.arena);
    return status;
}
