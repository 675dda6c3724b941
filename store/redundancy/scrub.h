/* A scrub reads the copies of the older segments that a new version refers to. A save compares only
 * its own directory's copy with the state, so rot in a partner's would otherwise pass from version
 * to version unseen, for as long as a tensor is frozen. */
#ifndef CAIRN_REDUNDANCY_SCRUB_H
#define CAIRN_REDUNDANCY_SCRUB_H

#include "model/inventory.h"
#include "sites/tier.h"

/* Warn of each copy that is damaged, and add it to `damaged`. */
cairn_status scrub_referred(struct tier *tier, const struct version *version,
                            const struct table *table, struct inventory *damaged,
                            cairn_error *error);

#endif
