#include "redundancy/restore.h"

#include "format/store_files.h"
#include "redundancy/copy.h"

/* Send each damaged copy to the site of the next, whose own copy makes up for its bad chunks. */
static cairn_status plan_splices(const struct copy_job *job, struct placement *placement,
                                 cairn_error *error) {
    (void)error;
    struct copies damaged = inventory_all(&job->damaged);
    for (size_t first = 0; first < damaged.count;) {
        struct file_id file = damaged.items[first].file;
        struct copies copies = inventory_find(&job->damaged, file);
        bool needed =
            file_is_segment(file) && inventory_find(placement->inventory, file).count == 0;
        for (size_t i = 0; needed && i < copies.count; i++) {
            uint32_t next = copies.items[(i + 1) % copies.count].site;
            if (next != copies.items[i].site) place_copy(placement, copies.items[i], file, next);
        }
        first += copies.count;
    }
    return CAIRN_OK;
}

static cairn_status plan_restoration(const struct copy_job *job, struct placement *placement,
                                     cairn_error *error) {
    (void)error;
    struct copies damaged = inventory_all(&job->damaged);
    for (size_t i = 0; i < damaged.count; i++) {
        (void)place_file(placement, damaged.items[i].file, damaged.items[i].site);
    }
    placement_weigh_holdings(placement);
    /* Newest first, in case the space runs out. */
    for (size_t v = required_version_count(job->needs); v > 0; v--) {
        const struct version_files *needs = &required_versions(job->needs)[v - 1];
        for (uint32_t site = 0; site < job->site_count; site++) {
            for (size_t i = 0; i < INDEX_FILES; i++) {
                (void)place_file(placement, index_file(needs->version, i), site);
            }
        }
        for (size_t i = 0; i < needs->count; i++) {
            (void)place_bundle(placement, &needs->bundles[i], needs->version->copies);
        }
    }
    return CAIRN_OK;
}

static cairn_status plan_departure(const struct copy_job *job, struct placement *placement,
                                   cairn_error *error) {
    const bool *leaving = job->context;
    struct copies damaged = inventory_all(&job->damaged);
    for (const struct copy *copy = damaged.items; copy < damaged.items + damaged.count; copy++) {
        if (!leaving[copy->site] || inventory_sources(placement->inventory, copy->file).count > 0)
            continue;
        return fail(error, CAIRN_DAMAGED,
                    "%s is damaged, and there is no sound copy; repair the store, or drop the "
                    "versions that `cairn verify` names",
                    file_address(job->sites[copy->site].address, copy->file).text);
    }
    for (uint32_t site = 0; site < job->site_count; site++) {
        if (leaving[site]) placement_note_leaving(placement, site);
    }
    cairn_status status = plan_restoration(job, placement, error);
    /* That has passed over the bundles whose other files are on nodes that may yet come back. */
    struct copies all = inventory_all(placement->inventory);
    for (size_t i = 0; i < all.count; i++) {
        struct file_id file = all.items[i].file;
        if (leaving[all.items[i].site])
            (void)place_bundle(placement, &(struct bundle){&file, 1}, 1);
    }
    return status;
}

cairn_status restore_without(struct tier *tier, const struct catalog *catalog, const bool *leaving,
                             const struct inventory *damaged, cairn_error *error) {
    struct required_files needs = {0};
    struct copy_job job = {tier_sites(tier),  tier_site_count(tier), &needs, plan_departure, tier,
                           .context = leaving};
    put_bytes(&job.damaged.list, damaged->list.data, damaged->list.size);
    cairn_status status = required_files_gather(tier, catalog, NULL, true, &needs, error);
    if (status == CAIRN_OK) status = copy_files(&job, error);
    inventory_free(&job.damaged);
    required_files_free(&needs);
    return status;
}

cairn_status restore_redundancy(struct tier *tier, const struct catalog *catalog,
                                const struct inventory *damaged, uint64_t *copied,
                                cairn_error *error) {
    struct required_files needs = {0};
    struct copy_job job = {tier_sites(tier), tier_site_count(tier), &needs, .tier = tier};
    if (damaged != NULL) put_bytes(&job.damaged.list, damaged->list.data, damaged->list.size);
    cairn_status status = required_files_gather(tier, catalog, NULL, true, &needs, error);
    if (status == CAIRN_OK && damaged != NULL && inventory_all(damaged).count > 1) {
        job.plan = plan_splices;
        job.once = true;
        status = copy_files(&job, error);
    }
    job.plan = plan_restoration;
    job.once = false;
    if (status == CAIRN_OK) status = copy_files(&job, error);
    *copied = job.copied;
    inventory_free(&job.damaged);
    required_files_free(&needs);
    return status;
}
