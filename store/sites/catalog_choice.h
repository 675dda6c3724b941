/* Which history to believe, of those that a tier's directories and the archive have.
 *
 * The archive decides which line is current: a directory's catalog gives the head only if it
 * follows the archive's. The versions of any other become branches. Without an archive, catalogs
 * that have diverged need a repair that names the one to keep. */
#ifndef CAIRN_SITES_CATALOG_CHOICE_H
#define CAIRN_SITES_CATALOG_CHOICE_H

#include "sites/tier_private.h"

/* From the belief's candidates, set its base and its merged catalog. All ranks call it, since a
 * merge may read pages, and then vote on its status. */
cairn_status catalog_choose(struct tier *tier, struct belief *belief, bool for_repair,
                            cairn_error *error);

#endif
