/* Terms decide which of two catalogs has the current head, with no clock.
 *
 * A term is one writer's run of head moves, under a random id. A catalog's position is its chain of
 * terms, with the number of moves in each. One catalog follows another if its chain passes through
 * the other's position: it has seen every head move that the other has.
 *
 * A catalog forgets its oldest terms (see trim.h). It is taken to follow any catalog whose chain is
 * no longer than the part that it forgot, since it has outlived that one by hundreds of writers. */
#ifndef CAIRN_HISTORY_TERMS_H
#define CAIRN_HISTORY_TERMS_H

#include "history/catalog.h"

/* The end of a chain, which identifies all of it. Zero before the first term. */
struct position {
    uint64_t term;
    uint64_t moves;
};

struct position catalog_position(const struct catalog *catalog);

static inline bool position_equal(struct position a, struct position b) {
    return a.term == b.term && a.moves == b.moves;
}

bool catalog_follows(const struct catalog *catalog, const struct catalog *other);

/* The fixed order for two catalogs of which neither is known to be right: one that follows the
 * other, then one that rolled back since they parted, then the higher iteration. */
bool catalog_outranks(const struct catalog *a, const struct catalog *b);

void catalog_begin_term(struct catalog *catalog, uint64_t id, bool is_rollback);

/* Move the head, as a part of the last term. */
void catalog_move_head(struct catalog *catalog, uint64_t number);

#endif
