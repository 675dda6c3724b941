/* An orphan is a directory that has a store's data but no sound catalog. Lost data must never look
 * like a store that has no checkpoint, so a job goes on only if the other directories explain what
 * it has. */
#ifndef CAIRN_SITES_ORPHANS_H
#define CAIRN_SITES_ORPHANS_H

#include "sites/tier_private.h"

/* Local, on the leader of a site with no sound catalog. Sets `has_data` and `data_of`.
 * If the directory holds only other files, sets `foreign` to say so. If one of those is a store,
 * that is a failure, with CAIRN_NOT_A_STORE. */
cairn_status orphan_examine(struct site *site, cairn_error *foreign, cairn_error *error);

/* Check the orphans against the history that was chosen. Sets `needs_repair` after a failure that a
 * repair can settle. */
cairn_status orphans_check(struct tier *tier, const struct belief *belief, bool for_repair,
                           bool *needs_repair, cairn_error *error);

#endif
