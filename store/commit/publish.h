/* Publishing a catalog, without trusting locks.
 *
 * Every directory gets it twice, as files a and b of its generation. Either serves. File a is
 * created only if absent, so of several writers of one generation at most one gets it everywhere,
 * and only that one goes on to write b. A file b anywhere therefore confirms the catalog. */
#ifndef CAIRN_COMMIT_PUBLISH_H
#define CAIRN_COMMIT_PUBLISH_H

#include "sites/tier.h"

struct publish_request {
    bool may_use_reserve; /* A full disk may give up its reserve. */
    double patience;      /* Seconds to wait for the outcome of a race. */
};

struct publish_result {
    size_t size;           /* Of the catalog's encoding. */
    bool may_be_published; /* After a failure: it might still be or become visible. */
    bool met_race;         /* It failed only because another writer committed at the same time. */
};

/* Publish `next` in every site, and remove the earlier generations. CAIRN_CONFLICT if another
 * writer's commit took its place, and CAIRN_BUSY if the race is still undecided. */
cairn_status publish_catalog(struct tier *tier, const struct catalog *next,
                             struct publish_request request, struct publish_result *result,
                             cairn_error *error);

/* Whether some site has a catalog of that generation or a higher one. */
cairn_status publish_is_overtaken(struct tier *tier, uint64_t generation, bool *is_overtaken,
                                  cairn_error *error);

/* Local. Give a site that has no catalog the tier's own, and markers. */
cairn_status publish_first_catalog(const struct tier *tier, const struct site *site,
                                   cairn_error *error);

/* Local. Set aside room in this rank's sites for a catalog somewhat longer than `size` bytes. */
void publish_renew_reserves(const struct tier *tier, size_t size);

#endif
