#include "operations/held_bases.h"

#include "sites/inventory_gather.h"

struct bases {
    struct map kept;      /* The ids of the kept versions. */
    struct map files;     /* The bases that have been counted. */
    struct map needed_by; /* From a pruned version's id to the newest version that needs it. */
    uint64_t bytes;
    bool failed;
};

static void add_bundle(struct bases *bases, const struct inventory *inventory,
                       const struct bundle *bundle, uint64_t number) {
    for (const struct file_id *file = bundle->files; file < bundle->files + bundle->count; file++) {
        if (map_get(&bases->kept, &file->id, sizeof file->id) != MAP_ABSENT) continue;
        struct copies copies = inventory_find(inventory, *file);
        if (copies.count > 0 && map_get(&bases->files, file, sizeof *file) == MAP_ABSENT)
            bases->bytes += copies.items[0].size;
        bases->failed |= !map_put(&bases->files, file, sizeof *file, 0) ||
                         !map_put(&bases->needed_by, &file->id, sizeof file->id, number);
    }
}

static void find_bases(struct bases *bases, const struct required_files *required,
                       const struct inventory *inventory) {
    const struct version_files *first = required_versions(required);
    const struct version_files *end = first + required_version_count(required);
    for (const struct version_files *kept = first; kept < end; kept++)
        bases->failed |= !map_put(&bases->kept, &kept->version->id, sizeof(uint64_t), 0);
    for (const struct version_files *kept = first; kept < end; kept++) {
        for (size_t i = 0; i < kept->count; i++)
            add_bundle(bases, inventory, &kept->bundles[i], kept->version->number);
    }
}

static void fill_verdicts(const struct bases *bases, const struct catalog *catalog,
                          cairn_verdicts *verdicts) {
    verdicts->held_versions = bases->needed_by.count;
    verdicts->held_bytes = bases->bytes;
    for (size_t i = 0; i < verdicts->count; i++) {
        cairn_verdict *verdict = (cairn_verdict *)verdicts->items[i];
        uint64_t id = catalog_version(catalog, verdict->version->version)->id;
        size_t number = map_get(&bases->needed_by, &id, sizeof id);
        verdict->needed_by = number != MAP_ABSENT ? number : 0;
    }
}

cairn_status held_bases_describe(struct tier *tier, const struct catalog *catalog,
                                 cairn_verdicts *verdicts, cairn_error *error) {
    bool any_refers = false;
    for (size_t i = 0; i < catalog->version_count; i++)
        any_refers |= version_is_kept(&catalog->versions[i]) && catalog->versions[i].refers;
    if (!any_refers) return CAIRN_OK;

    struct required_files required = {0};
    struct inventory inventory = {0};
    struct bases bases = {0};
    struct inventory_request request = {tier_sites(tier), tier_site_count(tier),
                                        .needs = &required};
    cairn_status status = required_files_gather(tier, catalog, NULL, false, &required, error);
    if (status == CAIRN_OK) status = inventory_gather(tier, status, &request, &inventory, error);
    if (status == CAIRN_OK) {
        find_bases(&bases, &required, &inventory);
        fill_verdicts(&bases, catalog, verdicts);
        status = group_vote(tier_group(tier), bases.failed ? fail_memory(error) : CAIRN_OK, error);
    }
    map_free(&bases.kept);
    map_free(&bases.files);
    map_free(&bases.needed_by);
    inventory_free(&inventory);
    required_files_free(&required);
    return status;
}
