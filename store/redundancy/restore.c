/* Bringing a whole history back to its redundancy, after directories have come or gone. */
#include "redundancy/copy.h"

/* Send each damaged copy to the site of the next, whose own copy makes up for its bad chunks. */
static cairn_status plan_splices(const struct copying *copying, struct placement *placement,
                                 cairn_error *error) {
    (void)error;
    struct copies damaged = inventory_all(&copying->damaged);
    for (size_t first = 0; first < damaged.count;) {
        struct file_id file = damaged.items[first].file;
        struct copies copies = inventory_find(&copying->damaged, file);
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

static cairn_status plan_restoration(const struct copying *copying, struct placement *placement,
                                     cairn_error *error) {
    (void)error;
    struct copies damaged = inventory_all(&copying->damaged);
    for (size_t i = 0; i < damaged.count; i++) {
        (void)place_file(placement, damaged.items[i].file, damaged.items[i].site);
    }
    placement_weigh_holdings(placement);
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
    struct copying copying = {store->survey.sites, store->survey.count, &needs, .store = store};
    if (damaged != NULL) put_bytes(&copying.damaged.list, damaged->list.data, damaged->list.size);
    cairn_status status = needs_gather(store, catalog, NULL, true, &needs, error);
    if (status == CAIRN_OK && damaged != NULL && inventory_all(damaged).count > 1) {
        copying.plan = plan_splices;
        copying.once = true;
        status = copy_files(&copying, error);
    }
    copying.plan = plan_restoration;
    copying.once = false;
    if (status == CAIRN_OK) status = copy_files(&copying, error);
    *copied = copying.copied;
    inventory_free(&copying.damaged);
    needs_free(&needs);
    return status;
}
