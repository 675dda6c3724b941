/* Bringing a whole history back to its number of copies, after directories have come or gone. */
#ifndef CAIRN_REDUNDANCY_RESTORE_H
#define CAIRN_REDUNDANCY_RESTORE_H

#include "model/inventory.h"
#include "sites/tier.h"

/* Give every site the index of every version in `catalog`, bring the versions with data back to
 * their number of copies, and replace the copies in `damaged`, which may be NULL. A segment with no
 * sound copy is pieced together from two damaged ones if it can be, and otherwise left as it is. */
cairn_status restore_redundancy(struct tier *tier, const struct catalog *catalog,
                                const struct inventory *damaged, uint64_t *copied,
                                cairn_error *error);

/* The same, but no copy counts at the sites that `leaving` marks. After success the other sites
 * have every file that the catalog needs of those. CAIRN_DAMAGED if one has no sound copy. */
cairn_status restore_without(struct tier *tier, const struct catalog *catalog, const bool *leaving,
                             const struct inventory *damaged, cairn_error *error);

#endif
