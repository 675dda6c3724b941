/* An update is a load that reads only what its targets do not hold already (see bind.h, piece.h).
 *
 * It trusts nothing about the caller's memory, and hashes the bytes that each piece has there now.
 * If the piece is a whole chunk in the saved dtype, that hash says which chunk it holds. For any
 * other piece, the handle remembers from the last update which chunk gave which bytes. So a piece
 * that was changed in between matches nothing, and is read in full. One that holds an earlier link
 * of its chunk's chain (see format/chain.h) gets only the later deltas. All of it is local. */
#ifndef CAIRN_LOAD_UPDATE_H
#define CAIRN_LOAD_UPDATE_H

#include "load/read_pool.h"

/* The caller sets the pool, and zeroes the rest. */
struct update {
    struct read_pool *pool;
    struct buffer items; /* One for each piece of a tensor. */
};

/* Bring up to date the pieces that need no full read, and remove them from `pieces`, which are
 * sorted by slot. Each must have a `site`, which this rank need not see. Damage is left for the
 * full read to find. Free `update` whatever the status. */
cairn_status update_begin(struct update *update, struct buffer *pieces, cairn_error *error);

/* Call once the other pieces have been read. Sets `changed`, by target, where bytes have changed.
 */
cairn_status update_finish(struct update *update, const struct binding *binding, bool *changed,
                           cairn_error *error);

void update_free(struct update *update);

#endif
