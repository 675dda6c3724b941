/* Finding out which sites hold which files, and whether that makes a version whole. */
#ifndef CAIRN_SITES_INVENTORY_GATHER_H
#define CAIRN_SITES_INVENTORY_GATHER_H

#include "model/inventory.h"
#include "sites/required_files.h"

struct inventory_request {
    const struct site *sites;
    size_t site_count;
    const struct required_files *needs;
    const struct inventory *damaged; /* Copies to leave out. May be NULL. */
    bool check_seals;                /* Also leave out files whose seal or tree is not sound. */
    uint64_t just_saved;             /* The id of a save whose files need no such check. */
};

/* Replace `inventory` with the needed files that the sites hold. */
cairn_status inventory_gather(struct tier *tier, cairn_status status,
                              const struct inventory_request *request, struct inventory *inventory,
                              cairn_error *error);

/* Add to `inventory` the copies that each rank has encoded. */
cairn_status inventory_share(struct tier *tier, cairn_status status, const struct buffer *mine,
                             size_t site_count, struct inventory *inventory, cairn_error *error);

/* Local. Add to the message that some of the store's directories are not visible, if so. */
void explain_absence(const struct tier *tier, cairn_error *error);

/* Local. CAIRN_DAMAGED, saying what is lost, unless some site holds the whole bundle. */
cairn_status check_bundle(const struct tier *tier, const struct inventory *inventory,
                          const struct bundle *bundle, uint32_t ranks, cairn_error *error);

/* CAIRN_DAMAGED unless the version's index is sound and all its segments are present, with sound
 * seals. Chunks are not read. */
cairn_status check_complete(struct tier *tier, const struct version *version, cairn_error *error);

#endif
