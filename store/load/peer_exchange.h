/* Pieces that cross the network. Each rank tells each peer once what it wants of it. The peer then
 * sends only those bytes of each chunk, in blocks of bounded size, each piece behind a header that
 * says whether it could be read and gives its hash. */
#ifndef CAIRN_LOAD_PEER_EXCHANGE_H
#define CAIRN_LOAD_PEER_EXCHANGE_H

#include "load/read_pool.h"

enum { PEER_BLOCK = 5 << 20 };

/* Receive these pieces, which are in the order of their turns, and serve what
 * the peers ask for. `blocks` has room for two. The status may be this rank's alone. */
cairn_status exchange_pieces(struct read_pool *pool, struct piece *pieces, size_t count,
                             uint8_t *blocks, cairn_error *error);

#endif
