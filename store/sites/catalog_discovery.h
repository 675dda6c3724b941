/* Reading the catalogs of a tier's sites, and choosing the one to believe. */
#ifndef CAIRN_SITES_CATALOG_DISCOVERY_H
#define CAIRN_SITES_CATALOG_DISCOVERY_H

#include "sites/tier.h"

/* The sites have been found. Sets the tier's candidates, catalog and refusal. */
cairn_status catalogs_discover(struct tier *tier, const struct lock_request *request,
                               cairn_error *error);

#endif
