/* Which history to believe, of those that a tier's directories and the archive have.
 *
 * The archive decides which line is current: a directory's catalog gives the head only if it
 * follows the archive's. The versions of any other become branches. Without an archive, catalogs
 * that have diverged need a repair that names the one to keep. */
#ifndef CAIRN_SITES_CATALOG_CHOICE_H
#define CAIRN_SITES_CATALOG_CHOICE_H

#include "sites/tier_private.h"

/* Local, and alike on all ranks. From the belief's candidates, set its base and its merged catalog.
 */
cairn_status catalog_choose(const struct tier *tier, struct belief *belief, bool for_repair,
                            cairn_error *error);

#endif
