/* Bringing a whole history back to its redundancy, after directories have come or gone. */
#include "engine/copy.h"

static cairn_status plan_restoration(const struct copying *copying, struct placement *placement,
                                     cairn_error *error) {
    (void)error;
    struct copies damaged = inventory_all(&copying->damaged);
    for (size_t i = 0; i < damaged.count; i++) {
        (void)place_file(placement, damaged.items[i].file, damaged.items[i].site);
    }
    /* Newest first, in case the space runs out. */
    for (size_t v = needs_count(copying->needs); v > 0; v--) {
        const struct version_needs *needs = &needs_versions(copying->needs)[v - 1];
        for (uint32_t site = 0; site < copying->site_count; site++) {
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

cairn_status restore_redundancy(cairn_store *store, const struct catalog *catalog,
                                const struct inventory *damaged, uint64_t *copied,
                                cairn_error *error) {
    struct needs needs = {0};
    struct copying copying = {store->survey.sites, store->survey.count, &needs, plan_restoration,
                              .store = store};
    if (damaged != NULL) put_bytes(&copying.damaged.list, damaged->list.data, damaged->list.size);
    cairn_status status = needs_gather(store, catalog, NULL, true, &needs, error);
    if (status == CAIRN_OK) status = copy_files(&copying, error);
    *copied = copying.copied;
    inventory_free(&copying.damaged);
    needs_free(&needs);
    return status;
}
