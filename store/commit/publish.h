/* Publishing a catalog, without trusting locks.
 *
 * Every directory gets it twice, as files a and b of its generation. Either serves. File a is
 * created only if absent, so of several writers of one generation at most one gets it everywhere,
 * and only that one goes on to write b. A file b anywhere therefore confirms the catalog. */
#ifndef CAIRN_COMMIT_PUBLISH_H
#define CAIRN_COMMIT_PUBLISH_H

#include "sites/tier.h"

/* Publish `next` in every site, and remove the earlier generations. After a failure,
 * `may_be_published` says whether it might still be or become visible. CAIRN_CONFLICT if another
 * writer's commit took its place. `may_use_reserve` lets a full disk give up its reserve. */
cairn_status publish_catalog(struct tier *tier, const struct catalog *next, bool may_use_reserve,
                             bool *may_be_published, size_t *size, cairn_error *error);

/* Local. Give a site that has no catalog the tier's own, and markers. */
cairn_status publish_first_catalog(const struct tier *tier, const struct site *site,
                                   cairn_error *error);

/* Local. Set aside room in this rank's sites for a catalog somewhat longer than `size` bytes. */
void publish_renew_reserves(const struct tier *tier, size_t size);

#endif
