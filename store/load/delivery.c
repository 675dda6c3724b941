#include "load/delivery.h"

#include "kernels/cast.h"

/* The memory begins with this much room for a target's bytes. Converted bytes follow. */
enum { COMPARE_STEP = 128 << 10 };

size_t delivery_memory(const struct binding *binding) {
    return COMPARE_STEP + (size_t)binding->cast_growth * CHUNK_ROOM;
}

uint8_t *delivery_cast_room(const struct delivery *delivery) {
    return delivery->memory + COMPARE_STEP;
}

/* The result is packed. */
static void convert(cairn_dtype to, uint8_t *out, const struct slice *slice,
                    enum slice_packing packing, const uint8_t *bytes) {
    cairn_dtype from = slice->chunk.tensor->spec.dtype;
    for (uint64_t at = slice->first; at < slice->end;) {
        struct block block = slice_block(slice, packing, from, &at);
        size_t count = block.width * 8 / cairn_dtype_bits(from);
        for (uint64_t row = 0; row < block.rows; row++, out += count * cairn_dtype_bits(to) / 8) {
            cast_floats(to, out, from, bytes + block.stored + row * block.stored_pitch, count);
        }
    }
}

static cairn_status compare_block(struct delivery *delivery, const struct target *target,
                                  const uint8_t *bytes, struct block block, cairn_error *error) {
    for (uint64_t row = 0; row < block.rows; row++) {
        const uint8_t *saved = bytes + block.stored + row * block.stored_pitch;
        for (uint64_t done = 0; done < block.width; done += COMPARE_STEP) {
            size_t size = min_u64(COMPARE_STEP, block.width - done);
            uint64_t offset = block.wanted + row * block.wanted_pitch + done;
            cairn_status status = copier_read(&delivery->copier, &target->location, offset,
                                              delivery->memory, size, error);
            if (status == CAIRN_OK) status = copier_wait(&delivery->copier, error);
            if (status != CAIRN_OK) return status;
            if (memcmp(delivery->memory, saved + done, size) == 0) continue;
            return fail(error, CAIRN_MISMATCH,
                        "\"%s\" shares its memory with another tensor, but the two were saved with "
                        "different values; untie them, or load only one",
                        target->entry->spec.name);
        }
    }
    return CAIRN_OK;
}

cairn_status deliver_piece(struct delivery *delivery, const struct piece *piece,
                           const struct slice *slice, enum slice_packing packing,
                           const uint8_t *bytes, cairn_error *error) {
    const struct target *target = piece->target;
    cairn_dtype dtype = target->entry->spec.dtype;
    cairn_status status = CAIRN_OK;
    if (dtype != slice->chunk.tensor->spec.dtype) {
        /* A device may still be copying the last converted piece. */
        status = copier_wait(&delivery->copier, error);
        convert(dtype, delivery_cast_room(delivery), slice, packing, bytes);
        bytes = delivery_cast_room(delivery);
        packing = PACKED;
    }
    for (uint64_t at = slice->first; at < slice->end && status == CAIRN_OK;) {
        struct block block = slice_block(slice, packing, dtype, &at);
        status = piece->compares
                     ? compare_block(delivery, target, bytes, block, error)
                     : copier_write(&delivery->copier, bytes, &target->location, block, error);
    }
    return status;
}

uint8_t *piece_place(const struct layout *layout, const struct piece *piece) {
    const struct target *target = piece->target;
    cairn_dtype dtype = target->entry->spec.dtype;
    if (target->compared || dtype != target->source->spec.dtype ||
        piece->size != chunk_bytes(layout, piece_chunk(piece))) {
        return NULL;
    }
    struct slice slice;
    (void)slice_of(layout, piece_chunk(piece), target->box, &slice);
    uint64_t at = slice.first;
    struct block block = slice_block(&slice, PACKED, dtype, &at);
    return block.width == piece->size ? location_in_host(&target->location, block.wanted) : NULL;
}
