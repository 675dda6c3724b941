#include "model/layout.h"

#include "base/numbers.h"

uint64_t shard_bytes(const struct tensor *tensor, const struct shard *shard) {
    return shape_bytes(tensor->spec.dtype, tensor->spec.ndim, shard_box(tensor, shard).extent);
}

uint64_t shard_chunks(const struct layout *layout, const struct tensor *tensor,
                      const struct shard *shard) {
    return divide_up(shard_bytes(tensor, shard), layout->chunk_size);
}

uint32_t shard_writer(const struct layout *layout, const struct tensor *tensor,
                      const struct shard *shard, uint64_t chunk) {
    if (shard->writer_count == 1) return shard->writers[0];
    uint64_t run = divide_up(shard_chunks(layout, tensor, shard), shard->writer_count);
    return shard->writers[chunk / run];
}

uint64_t tensor_bytes(const struct tensor *tensor) {
    const struct tensor_spec *spec = &tensor->spec;
    if (!spec_has_free_shape(spec)) return shape_bytes(spec->dtype, spec->ndim, spec->shape);
    uint64_t bytes = 0;
    for (size_t i = 0; i < tensor->shard_count; i++) {
        bytes += shard_bytes(tensor, &tensor->shards[i]);
    }
    return bytes;
}

size_t chunk_bytes(const struct layout *layout, struct chunk chunk) {
    uint64_t before = chunk.number * layout->chunk_size;
    return min_u64(layout->chunk_size, shard_bytes(chunk.tensor, chunk.shard) - before);
}

static int compare_name(const void *name, const void *tensor) {
    return strcmp(name, ((const struct tensor *)tensor)->spec.name);
}

const struct tensor *layout_find(const struct layout *layout, const char *name) {
    if (layout->count == 0) return NULL;
    return bsearch(name, layout->tensors, layout->count, sizeof *layout->tensors, compare_name);
}

const struct shard *tensor_find_shard(const struct tensor *tensor, const uint64_t *offset,
                                      uint32_t rank) {
    size_t low = 0;
    size_t high = tensor->shard_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct shard *shard = &tensor->shards[middle];
        int order = tensor->spec.sharing == CAIRN_PER_RANK
                        ? compare_u64(rank, shard->owner)
                        : shape_compare(tensor->spec.ndim, offset, shard->corners);
        if (order == 0) return shard;
        if (order < 0) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return NULL;
}

void layout_set_lengths(struct layout *layout, const uint64_t *lengths) {
    for (size_t t = 0; t < layout->count; t++) {
        const struct tensor *tensor = &layout->tensors[t];
        if (!tensor->spec.is_value) continue;
        for (size_t i = 0; i < tensor->shard_count; i++) tensor->shards[i].corners[1] = *lengths++;
    }
}

void layout_encode(struct buffer *buffer, const struct layout *layout) {
    put_u32(buffer, layout->ranks);
    put_u32(buffer, layout->chunk_size);
    put_u32(buffer, (uint32_t)layout->count);
    for (size_t t = 0; t < layout->count; t++) {
        const struct tensor *tensor = &layout->tensors[t];
        spec_encode(buffer, &tensor->spec);
        put_u32(buffer, tensor->source);
        if (tensor->source != t) continue;
        put_u32(buffer, tensor->shard_count);
        for (size_t i = 0; i < tensor->shard_count; i++) {
            const struct shard *shard = &tensor->shards[i];
            spec_encode_box(buffer, &tensor->spec, shard_box(tensor, shard));
            put_u32(buffer, shard->owner);
            put_u32(buffer, shard->holders);
            put_u32(buffer, shard->writer_count);
            for (size_t w = 0; w < shard->writer_count; w++) put_u32(buffer, shard->writers[w]);
        }
    }
}

static bool decode_shard(struct reader *reader, struct layout *layout,
                         const struct tensor_spec *spec, struct shard *shard) {
    if (!spec_decode_box(reader, spec, shard->corners)) return false;
    shard->owner = get_u32(reader);
    shard->holders = get_u32(reader);
    shard->writer_count = (uint32_t)get_count(reader, 4);
    shard->writers = arena_new(&layout->arena, uint32_t, shard->writer_count);
    if (shard->writers == NULL) return false;
    for (size_t w = 0; w < shard->writer_count; w++) {
        shard->writers[w] = get_u32(reader);
        reader_require(reader, shard->writers[w] < 2 * layout->ranks);
        layout->has_extra_slots |= shard->writers[w] >= layout->ranks;
    }
    return reader_require(reader, shard->owner < layout->ranks && shard->writer_count > 0);
}

/* Whether the shards' sizes add up to the tensor's. The full check of the tiling ran at the save;
 * this one is cheap enough to repeat at every load. */
static bool adds_up(const struct tensor *tensor) {
    uint64_t left = tensor_bytes(tensor);
    for (size_t i = 0; i < tensor->shard_count; i++) {
        if (__builtin_sub_overflow(left, shard_bytes(tensor, &tensor->shards[i]), &left))
            return false;
    }
    return left == 0;
}

static bool decode_shards(struct reader *reader, struct layout *layout, struct tensor *tensor) {
    size_t corner_count = 2 * (size_t)tensor->spec.ndim;
    size_t count = get_count(reader, 8 * corner_count + 16);
    uint64_t *corners = arena_new(&layout->arena, uint64_t, count * corner_count);
    tensor->shards = arena_new(&layout->arena, struct shard, count);
    tensor->shard_count = (uint32_t)count;
    if (layout->arena.failed) return false;
    for (size_t i = 0; i < count; i++) {
        tensor->shards[i].corners = corners + i * corner_count;
        if (!decode_shard(reader, layout, &tensor->spec, &tensor->shards[i])) return false;
    }
    if (tensor->spec.is_value) layout->value_shards += count;
    if (!spec_has_free_shape(&tensor->spec)) return reader_require(reader, adds_up(tensor));
    bool one_each = tensor->spec.sharing == CAIRN_PER_RANK;
    if (!reader_require(reader, count == 1 || (count > 1 && one_each))) return false;
    tensor->spec.shape = shard_box(tensor, tensor->shards).extent;
    return true;
}

/* A tied tensor comes after its source, and borrows its shards. */
static bool decode_tie(struct reader *reader, const struct tensor *source, struct tensor *tensor) {
    bool alike =
        source->source == tensor->source && specs_can_be_tied(&source->spec, &tensor->spec);
    tensor->spec.shape = source->spec.shape;
    tensor->shards = source->shards;
    tensor->shard_count = source->shard_count;
    return reader_require(reader, alike);
}

static bool decode_tensor(struct reader *reader, struct layout *layout, size_t index) {
    struct decoded_spec decoded;
    if (!spec_decode(reader, &decoded)) return false;
    struct tensor *tensor = &layout->tensors[index];
    tensor->spec = decoded.spec;
    tensor->spec.name = arena_string(&layout->arena, decoded.spec.name);
    tensor->spec.shape =
        arena_copy(&layout->arena, decoded.shape, (size_t)decoded.spec.ndim * sizeof(uint64_t));
    tensor->source = get_u32(reader);
    bool in_order = index == 0 || strcmp(tensor[-1].spec.name, decoded.spec.name) < 0;
    if (layout->arena.failed || !reader_require(reader, in_order && tensor->source <= index)) {
        return false;
    }
    if (tensor->source == index) return decode_shards(reader, layout, tensor);
    return decode_tie(reader, &layout->tensors[tensor->source], tensor);
}

cairn_status layout_decode(struct layout *layout, const void *data, size_t size,
                           cairn_error *error) {
    enum { SMALLEST_TENSOR = 17, WHOLE_ELEMENTS = 48 };
    struct reader reader = reader_of(data, size);
    layout->ranks = get_u32(&reader);
    layout->chunk_size = get_u32(&reader);
    reader_require(&reader, layout->ranks > 0 && layout->ranks <= MAX_RANKS &&
                                layout->chunk_size > 0 && layout->chunk_size <= CHUNK_SIZE &&
                                layout->chunk_size % WHOLE_ELEMENTS == 0);
    size_t count = get_count(&reader, SMALLEST_TENSOR);
    layout->tensors = arena_new(&layout->arena, struct tensor, count);
    while (layout->count < count && !layout->arena.failed &&
           decode_tensor(&reader, layout, layout->count)) {
        layout->count++;
    }
    if (layout->arena.failed) return fail_memory(error);
    if (!reader_is_done(&reader)) return fail(error, CAIRN_DAMAGED, "the layout is malformed");
    layout->hash = hash_bytes(data, size);
    return CAIRN_OK;
}

void layout_clear(struct layout *layout) {
    arena_free(&layout->arena);
    *layout = (struct layout){0};
}
