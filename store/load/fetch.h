/* Filling a binding's wants from store->index, from whichever directories have the chunks. */
#ifndef CAIRN_LOAD_FETCH_H
#define CAIRN_LOAD_FETCH_H

#include "load/read_pool.h"

struct fetch_request {
    cairn_store *store;
    const struct version *version;
    const struct binding *binding;
    const struct stream_events *events;
    bool buffers_changed; /* Set once the data is known to be present, and reading begins. */
};

/* CAIRN_DAMAGED if some chunk has no sound copy. Damage that was read around is a warning. */
cairn_status fetch_targets(struct fetch_request *fetching, cairn_error *error);

enum { PEER_BLOCK = 5 << 20 };

/* For fetch_wants(): receive these pieces, which are in the order of their turns, and serve what
 * the peers ask for. `blocks` has room for two. The status may be this rank's alone. */
cairn_status exchange_pieces(struct read_pool *pool, struct piece *pieces, size_t count,
                             uint8_t *blocks, cairn_error *error);

#endif
