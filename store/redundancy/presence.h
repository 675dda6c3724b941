/* Finding out which versions are whole in a tier, after its directories have come, gone or been
 * damaged. */
#ifndef CAIRN_REDUNDANCY_PRESENCE_H
#define CAIRN_REDUNDANCY_PRESENCE_H

#include "sites/tier.h"

/* Mark each version that `catalog` keeps in this tier as whole or missing, by which files the sites
 * have. Files are not read. */
cairn_status presence_update(struct tier *tier, struct catalog *catalog, cairn_error *error);

#endif
