/* Finding which ranks share a directory, and numbering the sites.
 *
 * A place is a volume as one host knows it. Readers take each place for a site. Writers must be
 * sure across hosts too, so they merge the places that are aliases; see aliases.h. */
#ifndef CAIRN_SITES_SITE_DISCOVERY_H
#define CAIRN_SITES_SITE_DISCOVERY_H

#include "sites/tier.h"

/* These fill in each site's leader, volume and domain. */
cairn_status sites_find(struct tier *tier, cairn_error *error);
/* Creates the directories, and has their leaders lock them. Waits a while for other writers, and
 * gives CAIRN_BUSY after that, unless the request may pass them. */
cairn_status sites_lock(struct tier *tier, const struct lock_request *request, cairn_error *error);

/* Local. Also removes the directories that were created in vain. */
void sites_unlock(struct tier *tier);

#endif
