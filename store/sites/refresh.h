/* A refresh brings a tier up to date with storage: it finds the sites, reads their catalogs and
 * chooses one. A writer locks the sites first. These calls are collective. */
#ifndef CAIRN_SITES_REFRESH_H
#define CAIRN_SITES_REFRESH_H

#include "sites/tier.h"

/* Find the sites and choose the catalog. Creates nothing, and takes no lock. Pointers to sites and
 * into the catalog are valid until the next refresh. */
cairn_status tier_refresh(struct tier *tier, cairn_error *error);

/* Create and lock the directories, and then refresh. Call tier_unlock() whatever the status. */
cairn_status tier_lock(struct tier *tier, const struct lock_request *request, cairn_error *error);

/* Under lock: read the catalogs again, from the same sites. */
cairn_status tier_reread(struct tier *tier, cairn_error *error);

/* Under lock: give the tier an empty catalog of that store, which no site has yet. */
cairn_status tier_begin_store(struct tier *tier, struct hash store, cairn_error *error);

/* Local. */
void tier_unlock(struct tier *tier);

#endif
