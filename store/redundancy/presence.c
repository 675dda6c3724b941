#include "redundancy/presence.h"

#include "sites/inventory_gather.h"

/* The files of a bundle need not be together: restoring redundancy brings them together. */
static bool has_every_file(const struct inventory *inventory, const struct version_files *files) {
    bool whole = !files->table_is_lost &&
                 inventory_sources(inventory, version_layout(files->version, TWIN_A)).count > 0;
    for (size_t i = 0; i < files->count && whole; i++)
        whole = inventory_first_lost(inventory, &files->bundles[i]) == NULL;
    return whole;
}

static bool loses_a_table(const struct required_files *required) {
    for (size_t i = 0; i < required_version_count(required); i++) {
        const struct version_files *files = &required_versions(required)[i];
        if (files->table_is_lost && version_is_whole(files->version)) return true;
    }
    return false;
}

cairn_status presence_update(struct tier *tier, struct catalog *catalog, cairn_error *error) {
    struct required_files required = {0};
    struct inventory inventory = {0};
    struct inventory_request request = {tier_sites(tier), tier_site_count(tier),
                                        .needs = &required};
    cairn_status status = required_files_gather(tier, catalog, NULL, false, &required, error);
    /* The mark outlasts the fault, so one failed read is not enough for it. */
    if (status == CAIRN_OK && loses_a_table(&required)) {
        required_files_free(&required);
        required = (struct required_files){0};
        status = required_files_gather(tier, catalog, NULL, false, &required, error);
    }
    if (status == CAIRN_OK) status = inventory_gather(tier, status, &request, &inventory, error);
    for (size_t i = 0; status == CAIRN_OK && i < required_version_count(&required); i++) {
        const struct version_files *files = &required_versions(&required)[i];
        struct version *version = catalog_version(catalog, files->version->number);
        enum presence otherwise = version->revived ? DATA_PRUNED : DATA_MISSING;
        version->data[OWN_TIER] = has_every_file(&inventory, files) ? DATA_WHOLE : otherwise;
        version->revived = false;
    }
    inventory_free(&inventory);
    required_files_free(&required);
    return status;
}
