/* Delivery is the last step for a piece: its checked bytes are converted to the target's dtype, and
 * are copied to the target or compared with it. All of it is local. */
#ifndef CAIRN_LOAD_DELIVERY_H
#define CAIRN_LOAD_DELIVERY_H

#include "device/copier.h"
#include "load/piece.h"
#include "model/slice.h"

/* One thread's means of delivery. */
struct delivery {
    struct copier copier;
    uint8_t *memory; /* Staging memory of delivery_memory() bytes. */
};

size_t delivery_memory(const struct binding *binding);

/* The part of that memory which has room for any piece after its cast. */
uint8_t *delivery_cast_room(const struct delivery *delivery);

/* `bytes` holds the piece's slice, laid out as `packing` says. It is in use until the copier has
 * been waited for. */
cairn_status deliver_piece(struct delivery *delivery, const struct piece *piece,
                           const struct slice *slice, enum slice_packing packing,
                           const uint8_t *bytes, cairn_error *error);

/* The target's host memory that the piece's whole chunk can be read straight into, or NULL. */
uint8_t *piece_place(const struct layout *layout, const struct piece *piece);

#endif
