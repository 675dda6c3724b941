#include "sites/inventory_gather.h"

#include "format/sealed_reader.h"
#include "format/store_files.h"
#include "sites/index.h"

/* CAIRN_NOT_FOUND if the file does not count. */
static cairn_status check_seal(struct tier *tier, const struct volume *volume, struct file_id id,
                               cairn_error *error) {
    struct sealed_file file;
    struct file_label label = {tier_catalog(tier)->store, id};
    cairn_status status = sealed_open(&file, volume, label, error);
    sealed_close(&file);
    if (status == CAIRN_DAMAGED)
        handle_warn(tier_handle(tier), "%s; run `cairn repair`", error->message);
    return status == CAIRN_DAMAGED ? CAIRN_NOT_FOUND : status;
}

static cairn_status list_site(struct tier *tier, const struct inventory_request *request,
                              uint32_t site, struct buffer *found, cairn_error *error) {
    const struct volume *volume = request->sites[site].volume;
    struct file_listing listing = {0};
    struct map seen = {0}; /* An archive can have one segment under the names of two epochs. */
    cairn_status status = request->needs->pages.size > 0
                              ? files_list_with_pages(volume, &listing, error)
                              : files_list(volume, &listing, error);

    for (size_t i = 0; i < listing.count && status == CAIRN_OK; i++) {
        struct file_id file = listing.files[i].file;
        if (listing.files[i].is_draft) continue;
        if (map_get(&request->needs->files, &file, sizeof file) == MAP_ABSENT) continue;
        if (request->damaged != NULL && inventory_has(request->damaged, file, site)) continue;
        if (map_get(&seen, &file, sizeof file) != MAP_ABSENT) continue;
        struct volume_facts facts = {.size = listing.files[i].size};
        if (facts.size == 0) status = volume_examine(volume, listing.files[i].name, &facts, error);
        if (status == CAIRN_OK && request->check_seals && file.id != request->just_saved) {
            status = check_seal(tier, volume, file, error);
        }
        if (status == CAIRN_OK) put_copy(found, (struct copy){file, facts.size, site, facts.link});
        if (status == CAIRN_OK && !map_put(&seen, &file, sizeof file, 0))
            status = fail_memory(error);
        if (status == CAIRN_NOT_FOUND) status = CAIRN_OK;
    }
    map_free(&seen);
    file_listing_free(&listing);
    return status;
}

cairn_status inventory_gather(struct tier *tier, cairn_status status,
                              const struct inventory_request *request, struct inventory *inventory,
                              cairn_error *error) {
    struct buffer found = {0};
    if (status == CAIRN_OK && request->needs->arena.failed) status = fail_memory(error);
    for (uint32_t site = 0; site < request->site_count && status == CAIRN_OK; site++) {
        if (!tier_leads(tier, &request->sites[site]) || request->sites[site].is_silent) continue;
        status = list_site(tier, request, site, &found, error);
    }
    inventory_free(inventory);
    status = inventory_share(tier, status, &found, request->site_count, inventory, error);
    buffer_free(&found);
    return status;
}

cairn_status inventory_share(struct tier *tier, cairn_status status, const struct buffer *mine,
                             size_t site_count, struct inventory *inventory, cairn_error *error) {
    struct gathered parts = {0};
    status =
        keep_failure(status, group_gather(tier_group(tier), status, mine, TO_ALL, &parts, error));
    if (status == CAIRN_OK) {
        for (int rank = 0; rank < tier_group(tier)->size; rank++) {
            while (reader_has_more(&parts.of[rank])) {
                struct copy copy = get_copy(&parts.of[rank]);
                if (copy.site < site_count) inventory_add(inventory, copy);
            }
        }
        inventory_sort(inventory);
        status = group_vote(tier_group(tier), buffer_status(&inventory->list, error), error);
    }
    gathered_free(&parts);
    return status;
}

void explain_absence(const struct tier *tier, cairn_error *error) {
    size_t listed = tier_catalog(tier)->directory_count;
    if (tier_listed_count(tier) < listed) {
        error_append(error,
                     " (%zu of the store's %zu directories are visible; are the others gone, or "
                     "only not named?)",
                     tier_listed_count(tier), listed);
    }
}

cairn_status check_bundle(const struct tier *tier, const struct inventory *inventory,
                          const struct bundle *bundle, uint32_t ranks, cairn_error *error) {
    if (bundle->count == 0 || inventory_holders(inventory, bundle, NULL) > 0) return CAIRN_OK;
    uint32_t rank = bundle->files[0].slot % ranks;
    const struct file_id *lost = inventory_first_lost(inventory, bundle);
    if (lost == NULL) {
        return fail(error, CAIRN_DAMAGED,
                    "no one directory has all that rank %u wrote; run `cairn repair`", rank);
    }
    error_set(error, CAIRN_DAMAGED,
              "what rank %u wrote is lost: no visible directory has a sound copy of %s", rank,
              file_name(*lost).text);
    explain_absence(tier, error);
    return CAIRN_DAMAGED;
}

cairn_status check_complete(struct tier *tier, const struct version *version, cairn_error *error) {
    struct required_files needs = {0};
    struct inventory inventory = {0};
    const struct table *table = &tier_index(tier)->table;
    /* A layout in memory says nothing of the one on disk. */
    layout_clear(&tier_index(tier)->layout);
    cairn_status status = index_fetch(tier, version, error);
    if (status == CAIRN_OK) {
        required_files_add(&needs, version, table);
        struct inventory_request request = {tier_sites(tier), tier_site_count(tier), &needs,
                                            .check_seals = true};
        status = inventory_gather(tier, status, &request, &inventory, error);
    }
    for (size_t slot = 0; status == CAIRN_OK && slot < table->slots; slot++) {
        status = check_bundle(tier, &inventory, &table->bundles[slot], version->ranks, error);
    }
    inventory_free(&inventory);
    required_files_free(&needs);
    return status;
}
