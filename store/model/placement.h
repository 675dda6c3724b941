/* Which files to copy where. Every rank works out the same plan from the same inventory. */
#ifndef CAIRN_MODEL_PLACEMENT_H
#define CAIRN_MODEL_PLACEMENT_H

#include "model/inventory.h"

struct transfer {
    struct copy from;
    struct file_id file; /* As it will be named: the source's, or its twin. */
    uint32_t to;
    size_t previous; /* The transfer of the same file that was planned before, or MAP_ABSENT. */
};

struct placement {
    const struct inventory *inventory;
    struct buffer transfers;
    struct map latest; /* From a file to its last transfer. */
    struct placement_site *sites;
    size_t site_count;
    bool failed; /* Out of memory. */
};

/* `domains` says, for each site, what fails together with it. */
void placement_begin(struct placement *placement, const struct inventory *inventory,
                     const uint64_t *domains, size_t site_count);
void placement_free(struct placement *placement);

/* Count what the sites hold as if they were receiving it, so that an empty one fills up first. */
void placement_weigh_holdings(struct placement *placement);

/* Plan one transfer, whatever the inventory says. */
void place_copy(struct placement *placement, struct copy from, struct file_id file, uint32_t site);

/* These plan only what is missing, and return false, planning nothing, if there is no source. */

bool place_file(struct placement *placement, struct file_id file, uint32_t site);
/* Until `copies` sites, or all, hold the whole bundle. It prefers a domain that has no copy, then
 * the site that lacks least, then the one that receives least. */
bool place_bundle(struct placement *placement, const struct bundle *bundle, size_t copies);

#endif
