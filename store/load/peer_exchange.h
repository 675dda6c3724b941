/* The peer exchange moves the pieces whose site only another rank can see. The rank that needs a
 * piece is its client, and the rank that reads it is its server.
 *
 * Each client sends each server one list of requests. The server then sends the requested bytes in
 * blocks of bounded size. Each piece follows a header, which says whether it could be read and
 * gives its hash. */
#ifndef CAIRN_LOAD_PEER_EXCHANGE_H
#define CAIRN_LOAD_PEER_EXCHANGE_H

#include "load/read_pool.h"

enum { PEER_BLOCK = 5 << 20 };

/* Collective. Receive these pieces, which are sorted by turn, and serve what the peers ask for.
 * `blocks` has room for two. A failure may be this rank's alone. */
cairn_status exchange_pieces(struct read_pool *pool, struct piece *pieces, size_t count,
                             uint8_t *blocks, cairn_error *error);

#endif
