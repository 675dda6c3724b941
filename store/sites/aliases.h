/* Aliases are sites that are one directory, which several hosts or mounts reach. No number that a
 * client can read tells aliases from copies, and locks may not cross hosts. So each site's leader
 * makes a probe, an empty draft, and looks which other probes lie beside its own.
 *
 * The outcome is kept for as long as the ranks see the same volumes. */
#ifndef CAIRN_SITES_ALIASES_H
#define CAIRN_SITES_ALIASES_H

#include "sites/tier.h"

/* Merge the sites that are aliases into the first of them. All must exist. CAIRN_BUSY if the probes
 * were disturbed, as when another writer has removed one; find the sites anew and try again. */
cairn_status aliases_merge(struct tier *tier, cairn_error *error);

/* Local, after a refresh. If every site has an id of its own, none needs a probe. */
void aliases_rule_out(struct tier *tier);

#endif
