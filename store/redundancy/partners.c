#include "redundancy/partners.h"

#include "redundancy/copy.h"

static cairn_status plan_partners(const struct copy_job *job, struct placement *placement,
                                  cairn_error *error) {
    const struct version_files *needs = required_versions(job->needs);
    for (size_t i = 0; i < needs->count; i++) {
        if (place_bundle(placement, &needs->bundles[i], needs->version->copies)) continue;
        return check_bundle(job->tier, placement->inventory, &needs->bundles[i],
                            needs->version->ranks, error);
    }
    return CAIRN_OK;
}

cairn_status copy_to_partners(struct tier *tier, const struct version *version,
                              const struct table *table, cairn_error *error) {
    struct required_files needs = {0};
    required_files_add(&needs, version, table);
    struct copy_job job = {tier_sites(tier), tier_site_count(tier), &needs,
                           plan_partners,    .tier = tier,          .just_saved = version->id};
    cairn_status status = copy_files(&job, error);
    inventory_free(&job.damaged);
    required_files_free(&needs);
    return status;
}
