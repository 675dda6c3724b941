/* Bringing every page of history (see history/page.h) to every site. Collective. */
#ifndef CAIRN_REDUNDANCY_RESTORE_PAGES_H
#define CAIRN_REDUNDANCY_RESTORE_PAGES_H

#include "model/inventory.h"
#include "sites/tier.h"

/* Copy pages to the sites that lack them, and write again those that no site has sound. A repair
 * gives the copies that it found `damaged`, and gives up the pages of which nothing is left; others
 * give NULL. Adds the files that it wrote to `copied`. */
cairn_status restore_pages(struct tier *tier, const struct catalog *catalog,
                           const struct inventory *damaged, uint64_t *copied, cairn_error *error);

#endif
