/* Finding which ranks share a directory, and numbering the sites.
 *
 * Readers go by the host and the volume's identity. Writers must be sure across hosts too, so they
 * go by the lock: a rank that runs into a peer's lock shares that peer's directory. */
#ifndef CAIRN_SITES_SITE_DISCOVERY_H
#define CAIRN_SITES_SITE_DISCOVERY_H

#include "sites/tier.h"

/* These fill in each site's leader, volume and domain. */
cairn_status sites_find(struct tier *tier, cairn_error *error);
/* Creates the directories, and waits a while for other writers. CAIRN_BUSY after that. */
cairn_status sites_lock(struct tier *tier, cairn_error *error);

/* Local. */
void sites_unlock(struct tier *tier);

#endif
