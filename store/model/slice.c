#include "model/slice.h"

static uint64_t chunk_elements(const struct layout *layout, const struct tensor *tensor) {
    return (uint64_t)layout->chunk_size * 8 / cairn_dtype_bits(tensor->form.dtype);
}

static void move_to(const struct layout *layout, struct cut *cut, uint64_t number) {
    uint64_t elements = chunk_elements(layout, cut->chunk.tensor);
    cut->chunk.number = number;
    cut->origin = number * elements;
    cut->first = overlap_before(&cut->overlap, cut->origin);
    cut->end = overlap_before(&cut->overlap, cut->origin + elements);
}

static bool begin(struct chunk chunk, struct box box, struct cut *cut) {
    cut->chunk = chunk;
    cut->end = 0;
    return overlap_find(chunk.tensor->form.ndim, shard_box(chunk.tensor, chunk.shard), box,
                        &cut->overlap);
}

bool cut_first(const struct layout *layout, const struct tensor *tensor, const struct shard *shard,
               struct box box, struct cut *cut) {
    return begin((struct chunk){tensor, shard, 0}, box, cut) && cut_next(layout, cut);
}

bool cut_next(const struct layout *layout, struct cut *cut) {
    if (cut->end == cut->overlap.elements) return false;
    uint64_t position = overlap_block(&cut->overlap, cut->end, cut->end + 1).stored;
    move_to(layout, cut, position / chunk_elements(layout, cut->chunk.tensor));
    return true;
}

bool cut_of(const struct layout *layout, struct chunk chunk, struct box box, struct cut *cut) {
    if (!begin(chunk, box, cut)) return false;
    move_to(layout, cut, chunk.number);
    return cut->first < cut->end;
}

size_t cut_bytes(const struct cut *cut) {
    return (cut->end - cut->first) * cairn_dtype_bits(cut->chunk.tensor->form.dtype) / 8;
}

struct block cut_block(const struct cut *cut, enum cut_form form, cairn_dtype dtype, uint64_t *at) {
    struct block block = overlap_block(&cut->overlap, *at, cut->end);
    block.stored -= cut->origin;
    if (form == PACKED) {
        block.stored = *at - cut->first;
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

void cut_pack(const struct cut *cut, const uint8_t *chunk, uint8_t *packed) {
    for (uint64_t at = cut->first; at < cut->end;) {
        struct block block = cut_block(cut, IN_CHUNK, cut->chunk.tensor->form.dtype, &at);
        for (uint64_t row = 0; row < block.rows; row++, packed += block.width) {
            memcpy(packed, chunk + block.stored + row * block.stored_pitch, block.width);
        }
    }
}
