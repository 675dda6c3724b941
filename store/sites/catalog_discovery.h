/* Getting the catalogs of a tier's sites to every rank. Leaders read them, and each distinct one is
 * broadcast unless the ranks have it from the last time. */
#ifndef CAIRN_SITES_CATALOG_DISCOVERY_H
#define CAIRN_SITES_CATALOG_DISCOVERY_H

#include "sites/tier.h"

/* The sites have been found. Fills them in, and replaces the tier's belief if it succeeds. */
cairn_status catalogs_discover(struct tier *tier, const struct lock_request *request,
                               cairn_error *error);

#endif
