/* A placement is a plan of which files to copy to which sites, so that each has enough copies. A
 * transfer is one such copy. A domain is a set of sites that fail together, such as those of one
 * host. Every rank computes the same plan from the same inventory. */
#ifndef CAIRN_MODEL_PLACEMENT_H
#define CAIRN_MODEL_PLACEMENT_H

#include "model/inventory.h"
#include "model/site_loads.h"

struct transfer {
    struct copy from;
    struct file_id file; /* The name of the new copy: the source's, or that of its twin. */
    uint32_t to;
    size_t previous; /* The transfer of the same file that was planned before, or MAP_ABSENT. */
};

struct placement {
    const struct inventory *inventory;
    struct buffer transfers;
    struct map latest; /* From a file to its last transfer. */
    struct placement_site *sites;
    size_t site_count;
    struct placement_domain *domains;
    size_t staying_sites; /* Those that are not leaving, and their domains. */
    size_t staying_domains;
    uint64_t tally;    /* Numbers each count of a bundle's holders. */
    uint32_t *holders; /* Room for every site. */
    struct site_loads loads;
    uint32_t *involved; /* The sites that have or will get any of the bundle being placed. */
    size_t involved_count;
    bool failed; /* Out of memory. */
};

/* Begin an empty plan. `domains` has each site's domain. */
void placement_begin(struct placement *placement, const struct inventory *inventory,
                     const uint64_t *domains, size_t site_count);
void placement_free(struct placement *placement);

/* Say that a site is leaving. It is still a source, but gets nothing, and its copies do not count.
 */
void placement_note_leaving(struct placement *placement, uint32_t site);

/* Count the bytes that each site already holds as bytes that it receives, so that the plan fills
 * empty sites first. */
void placement_weigh_holdings(struct placement *placement);

/* Plan one transfer, even if the site already has the file. */
void place_copy(struct placement *placement, struct copy from, struct file_id file, uint32_t site);

/* Plan a copy of the file to `site`, unless it has one, will get one or is leaving. Returns false,
 * and plans nothing, if no site has the file. */
bool place_file(struct placement *placement, struct file_id file, uint32_t site);

/* Plan transfers until the whole bundle is at `copies` sites and in as many domains, or in all that
 * there are. Prefers a domain that has no copy, then the site that lacks the fewest bytes, then the
 * one that receives the fewest. Returns false, and plans nothing, if no site has some file of the
 * bundle. */
bool place_bundle(struct placement *placement, const struct bundle *bundle, size_t copies);

#endif
