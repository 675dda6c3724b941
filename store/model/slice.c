#include "model/slice.h"

static uint64_t chunk_elements(const struct layout *layout, const struct tensor *tensor) {
    return (uint64_t)layout->chunk_size * 8 / cairn_dtype_bits(tensor->spec.dtype);
}

static void move_to(const struct layout *layout, struct slice *slice, uint64_t number) {
    uint64_t elements = chunk_elements(layout, slice->chunk.tensor);
    slice->chunk.number = number;
    slice->origin = number * elements;
    slice->first = overlap_before(&slice->overlap, slice->origin);
    slice->end = overlap_before(&slice->overlap, slice->origin + elements);
}

static bool begin(struct chunk chunk, struct box box, struct slice *slice) {
    slice->chunk = chunk;
    slice->end = 0;
    return overlap_find(chunk.tensor->spec.ndim, shard_box(chunk.tensor, chunk.shard), box,
                        &slice->overlap);
}

bool slice_first(const struct layout *layout, const struct tensor *tensor,
                 const struct shard *shard, struct box box, struct slice *slice) {
    return begin((struct chunk){tensor, shard, 0}, box, slice) && slice_next(layout, slice);
}

bool slice_next(const struct layout *layout, struct slice *slice) {
    if (slice->end == slice->overlap.elements) return false;
    uint64_t position = overlap_block(&slice->overlap, slice->end, slice->end + 1).stored;
    move_to(layout, slice, position / chunk_elements(layout, slice->chunk.tensor));
    return true;
}

bool slice_of(const struct layout *layout, struct chunk chunk, struct box box,
              struct slice *slice) {
    if (!begin(chunk, box, slice)) return false;
    move_to(layout, slice, chunk.number);
    return slice->first < slice->end;
}

size_t slice_bytes(const struct slice *slice) {
    return (slice->end - slice->first) * cairn_dtype_bits(slice->chunk.tensor->spec.dtype) / 8;
}

struct block slice_block(const struct slice *slice, enum slice_packing packing, cairn_dtype dtype,
                         uint64_t *at) {
    struct block block = overlap_block(&slice->overlap, *at, slice->end);
    block.stored -= slice->origin;
    if (packing == PACKED) {
        block.stored = *at - slice->first;
        block.stored_pitch = block.width;
    }
    *at += block.rows * block.width;
    uint64_t bits = cairn_dtype_bits(dtype);
    return (struct block){.stored = block.stored * bits / 8,
                          .wanted = block.wanted * bits / 8,
                          .width = block.width * bits / 8,
                          .rows = block.rows,
                          .stored_pitch = block.stored_pitch * bits / 8,
                          .wanted_pitch = block.wanted_pitch * bits / 8};
}

void slice_pack(const struct slice *slice, const uint8_t *chunk, uint8_t *packed) {
    for (uint64_t at = slice->first; at < slice->end;) {
        struct block block = slice_block(slice, IN_CHUNK, slice->chunk.tensor->spec.dtype, &at);
        for (uint64_t row = 0; row < block.rows; row++, packed += block.width) {
            memcpy(packed, chunk + block.stored + row * block.stored_pitch, block.width);
        }
    }
}
