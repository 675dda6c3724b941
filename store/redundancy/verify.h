/* Reading every byte of every copy. Leaders read their own sites, and all ranks then list the same
 * faults. */
#ifndef CAIRN_REDUNDANCY_VERIFY_H
#define CAIRN_REDUNDANCY_VERIFY_H

#include "model/inventory.h"
#include "sites/tier.h"

/* Verify the version `only` of `catalog` or, if that is NULL, all versions. Faults go into `health`
 * and are no failure here. `damaged` receives the copies that are not sound. */
cairn_status verify_files(struct tier *tier, const struct catalog *catalog,
                          const struct version *only, struct inventory *damaged,
                          cairn_health **health, cairn_error *error);

#endif
