/* Publishing a catalog twice, as files a and b. Either serves, and a file b anywhere proves that
 * every directory had the catalog: it is confirmed. */
#ifndef CAIRN_COMMIT_PUBLISH_H
#define CAIRN_COMMIT_PUBLISH_H

#include "sites/tier.h"

/* Draft both files everywhere, publish a, and publish b, with a vote after each step. After a
 * failure, `may_be_published` says whether the catalog might be visible. */
cairn_status publish_catalog(struct tier *tier, const struct catalog *next, bool may_use_reserve,
                             bool *may_be_published, size_t *size, cairn_error *error);

/* Local. Give a site that has no catalog the tier's current one. */
cairn_status publish_first_catalog(const struct tier *tier, const struct site *site,
                                   cairn_error *error);

/* Local. Set aside room in this rank's sites for a somewhat longer catalog than the tier's. */
void publish_renew_reserves(const struct tier *tier, size_t catalog_bytes);

#endif
