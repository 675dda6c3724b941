#include "sites/orphans.h"

#include "format/sealed_reader.h"
#include "format/store_files.h"
#include "sites/inventory_gather.h"
#include "sites/refusal.h"

/* Without a catalog, only the seals can say whose the data is. */
cairn_status orphan_examine(struct site *site, cairn_error *foreign, cairn_error *error) {
    struct file_listing listing = {0};
    cairn_status status = files_list(site->volume, &listing, error);
    bool holds_store = false;
    if (status == CAIRN_OK)
        (void)files_check_not_foreign(site->volume, &listing, &holds_store, foreign);
    if (holds_store) {
        *error = *foreign;
        status = error_status(error);
    }
    for (size_t i = 0; i < listing.count && status == CAIRN_OK && site->data_of.low == 0; i++) {
        struct file_id id = listing.files[i].file;
        if (id.kind == FILE_MARKER || listing.files[i].is_draft) continue;
        site->has_data = true;
        struct sealed_file file;
        status = sealed_open(&file, site->volume, (struct file_label){.file = id}, error);
        if (status == CAIRN_OK) site->data_of = file.seal.label.store;
        if (status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND) status = CAIRN_OK;
        sealed_close(&file);
    }
    file_listing_free(&listing);
    return status;
}

static cairn_status list_unknown_tables(struct tier *tier, const struct catalog *catalog,
                                        struct buffer *found, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t site = 0; site < tier->site_count && status == CAIRN_OK; site++) {
        if (!tier_leads(tier, &tier->sites[site])) continue;
        struct file_listing listing = {0};
        status = files_list(tier->sites[site].volume, &listing, error);
        for (size_t i = 0; i < listing.count; i++) {
            struct file_id file = listing.files[i].file;
            if (file.kind != FILE_TABLE || listing.files[i].is_draft ||
                catalog_find(catalog, file.id) != NULL)
                continue;
            put_copy(found, (struct copy){.file = file, .site = site});
        }
        file_listing_free(&listing);
    }
    return status;
}

/* A directory that has lost its catalogs may have gone on after the others. Its unknown versions
 * are a killed save's only if a directory with a catalog has them too, and never published them. */
static cairn_status check_unknown_versions(struct tier *tier, const struct catalog *catalog,
                                           cairn_error *error) {
    const struct site *sites = tier->sites;
    struct buffer found = {0};
    struct inventory unknown = {0};
    cairn_status status = list_unknown_tables(tier, catalog, &found, error);
    status = inventory_share(tier, status, &found, tier->site_count, &unknown, error);
    struct copies all = inventory_all(&unknown);
    for (size_t i = 0; i < all.count && status == CAIRN_OK; i++) {
        struct copies same = inventory_find(&unknown, all.items[i].file);
        bool explained = false;
        for (size_t j = 0; j < same.count; j++)
            explained |= site_has_sound_catalog(&sites[same.items[j].site]);
        if (explained) continue;
        status = fail(error, CAIRN_DAMAGED, "the directory ");
        name_site(tier, all.items[i].site, error);
        error_append(error, " has lost its catalog, and holds a version that no other knows; bring "
                            "the directories that do, or give it up with `cairn repair`");
    }
    inventory_free(&unknown);
    buffer_free(&found);
    return status;
}

static bool is_orphan(const struct site *site) {
    bool had_history = site->slots[NEWEST_B].state == SLOT_DAMAGED ||
                       site->slots[FORMAT_1_B].state == SLOT_DAMAGED;
    return !site_has_sound_catalog(site) && (site->has_data || had_history);
}

cairn_status orphans_check(struct tier *tier, const struct belief *belief, bool for_repair,
                           bool *needs_repair, cairn_error *error) {
    const struct catalog *catalog = belief_catalog(belief);
    bool has_history = catalog->generation > 0 || catalog->version_count > 0;
    bool any = false;
    for (size_t i = 0; i < tier->site_count; i++) {
        const struct site *site = &tier->sites[i];
        if (!is_orphan(site)) continue;
        any = true;
        bool is_foreign = site->data_of.low != 0 && !hash_equal(site->data_of, catalog->store);
        if (has_history && is_foreign && belief->base != NULL) {
            return refuse_different_stores(
                tier, lineage_newest(belief->candidates, belief->count)->site, i, error);
        }
        if (!has_history || is_foreign) {
            error_set(error, CAIRN_DAMAGED, "the directory ");
            name_site(tier, i, error);
            error_append(error, " holds a store's files, but its catalog is damaged or missing, "
                                "and no other directory has the history");
            return CAIRN_DAMAGED;
        }
    }
    if (!any || for_repair) return CAIRN_OK;
    cairn_status status = check_unknown_versions(tier, catalog, error);
    *needs_repair = status == CAIRN_DAMAGED;
    return status;
}
