#include "redundancy/scrub.h"

#include "format/file_check.h"
#include "format/store_files.h"
#include "sites/inventory_gather.h"

/* Local. */
static cairn_status check_own_copies(struct tier *tier, const struct version *version,
                                     struct copies copies, struct buffer *damaged,
                                     cairn_error *error) {
    struct file_check check = {.threads = tier_options(tier)->threads};
    for (size_t i = 0; i < copies.count; i++) {
        struct copy copy = copies.items[i];
        const struct site *site = tier_site(tier, copy.site);
        if (!tier_leads(tier, site) || !file_is_segment(copy.file) || copy.file.id == version->id)
            continue;
        struct file_label label = {tier_catalog(tier)->store, copy.file};
        cairn_status status = file_check(site->volume, label, &check, error);
        if (status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND) {
            put_copy(damaged, copy);
        } else if (status != CAIRN_OK) {
            return status;
        }
    }
    return CAIRN_OK;
}

cairn_status scrub_referred(struct tier *tier, const struct version *version,
                            const struct table *table, struct inventory *damaged,
                            cairn_error *error) {
    struct required_files needs = {0};
    struct inventory inventory = {0};
    struct buffer mine = {0};
    required_files_add(&needs, version, table);
    struct inventory_request request = {tier_sites(tier), tier_site_count(tier), .needs = &needs};
    cairn_status status = inventory_gather(tier, CAIRN_OK, &request, &inventory, error);
    if (status == CAIRN_OK) {
        status = check_own_copies(tier, version, inventory_all(&inventory), &mine, error);
        status = inventory_share(tier, status, &mine, tier_site_count(tier), damaged, error);
    }
    struct copies found = inventory_all(damaged);
    for (size_t i = 0; i < found.count && status == CAIRN_OK; i++) {
        const struct site *site = tier_site(tier, found.items[i].site);
        handle_warn(tier_handle(tier),
                    "%s on rank %d is damaged; it is replaced if there is a sound copy",
                    file_address(site->address, found.items[i].file).text, site->leader);
    }
    buffer_free(&mine);
    inventory_free(&inventory);
    required_files_free(&needs);
    return status;
}
