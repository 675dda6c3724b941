#include "sites/inventory_gather.h"

#include "format/sealed_reader.h"

struct file_id index_file(const struct version *version, size_t which) {
    return which < TWINS ? version_layout(version, (uint32_t)which) : version_table(version);
}

static void need_file(struct needs *needs, struct file_id file, const struct version *version) {
    if (!map_put(&needs->files, &file, sizeof file, version->number)) needs->arena.failed = true;
}

void needs_add(struct needs *needs, const struct version *version, const struct table *table) {
    struct version_needs added = {.version = version, .with_data = table != NULL};
    for (size_t i = 0; i < INDEX_FILES; i++) need_file(needs, index_file(version, i), version);
    size_t slots = table != NULL ? table->slots : 0;
    added.bundles = arena_new(&needs->arena, struct bundle, slots);
    for (size_t slot = 0; slot < slots && !needs->arena.failed; slot++) {
        struct bundle bundle = table->bundles[slot];
        for (size_t i = 0; i < bundle.count; i++) need_file(needs, bundle.files[i], version);
        bundle.files = arena_copy(&needs->arena, bundle.files, bundle.count * sizeof *bundle.files);
        if (bundle.count > 0) added.bundles[added.count++] = bundle;
    }
    put_bytes(&needs->versions, &added, sizeof added);
    needs->arena.failed |= needs->versions.failed;
}

cairn_status needs_gather(cairn_store *store, const struct catalog *catalog,
                          const struct version *only, bool every_index, struct needs *needs,
                          cairn_error *error) {
    struct table table = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < catalog->version_count && status == CAIRN_OK; i++) {
        const struct version *version = &catalog->versions[i];
        bool with_data = only != NULL ? version == only : version->has_data;
        if (!with_data) {
            if (every_index) needs_add(needs, version, NULL);
            continue;
        }
        status = index_fetch_table(store, version, &table, error);
        bool lost = status == CAIRN_DAMAGED;
        if (lost) {
            table_clear(&table);
            status = CAIRN_OK;
        }
        if (status == CAIRN_OK) needs_add(needs, version, &table);
        if (lost && !needs->arena.failed) {
            needs_versions(needs)[needs_count(needs) - 1].table_is_lost = true;
        }
    }
    table_clear(&table);
    return status;
}

void needs_free(struct needs *needs) {
    map_free(&needs->files);
    buffer_free(&needs->versions);
    arena_free(&needs->arena);
}

/* CAIRN_NOT_FOUND if the file does not count. */
static cairn_status check_seal(cairn_store *store, const char *directory, struct file_id id,
                               cairn_error *error) {
    struct sealed_file file;
    struct file_label label = {store->catalog.store, id};
    cairn_status status = sealed_open(&file, path_of(directory, id).text, label, error);
    sealed_close(&file);
    if (status == CAIRN_DAMAGED) store_warn(store, "%s; run `cairn repair`", error->message);
    return status == CAIRN_DAMAGED ? CAIRN_NOT_FOUND : status;
}

static cairn_status list_site(cairn_store *store, const struct stock_request *request,
                              uint32_t site, struct buffer *found, cairn_error *error) {
    const char *path = request->sites[site].path;
    struct listing listing = {0};
    cairn_status status = directory_list(path, &listing, error);
    size_t count = buffer_count(&listing.files, struct file_id);
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        struct file_id file = buffer_items(&listing.files, struct file_id)[i];
        if (map_get(&request->needs->files, &file, sizeof file) == MAP_ABSENT) continue;
        if (request->damaged != NULL && inventory_has(request->damaged, file, site)) continue;
        uint64_t size = 0;
        status = file_size(path, file, &size, error);
        if (status == CAIRN_OK && request->check_seals && file.id != request->just_saved) {
            status = check_seal(store, path, file, error);
        }
        if (status == CAIRN_OK) put_copy(found, (struct copy){file, size, site});
        if (status == CAIRN_NOT_FOUND) status = CAIRN_OK;
    }
    listing_free(&listing);
    return status;
}

cairn_status take_stock(cairn_store *store, cairn_status status,
                        const struct stock_request *request, struct inventory *inventory,
                        cairn_error *error) {
    struct buffer found = {0};
    if (status == CAIRN_OK && request->needs->arena.failed) status = fail_memory(error);
    for (uint32_t site = 0; site < request->site_count && status == CAIRN_OK; site++) {
        if (!site_is_mine(store, &request->sites[site]) || request->sites[site].is_silent) continue;
        status = list_site(store, request, site, &found, error);
    }
    inventory_free(inventory);
    status = share_copies(store, status, &found, request->site_count, inventory, error);
    buffer_free(&found);
    return status;
}

cairn_status share_copies(cairn_store *store, cairn_status status, const struct buffer *mine,
                          size_t site_count, struct inventory *inventory, cairn_error *error) {
    struct gathered parts = {0};
    status = keep_failure(status, group_gather(store->group, status, mine, TO_ALL, &parts, error));
    if (status == CAIRN_OK) {
        for (int rank = 0; rank < store->group->size; rank++) {
            while (reader_has_more(&parts.of[rank])) {
                struct copy copy = get_copy(&parts.of[rank]);
                if (copy.site < site_count) inventory_add(inventory, copy);
            }
        }
        inventory_sort(inventory);
        status = group_vote(store->group, buffer_status(&inventory->list, error), error);
    }
    gathered_free(&parts);
    return status;
}

void explain_absence(const cairn_store *store, cairn_error *error) {
    size_t listed = store->catalog.directory_count;
    if (sites_listed(store) < listed) {
        error_append(error,
                     " (%zu of the store's %zu directories are visible; are the others gone, or "
                     "only not named?)",
                     sites_listed(store), listed);
    }
}

cairn_status check_bundle(const cairn_store *store, const struct inventory *inventory,
                          const struct bundle *bundle, cairn_error *error) {
    if (bundle->count == 0 || inventory_holders(inventory, bundle, NULL) > 0) return CAIRN_OK;
    const struct file_id *lost = inventory_first_lost(inventory, bundle);
    if (lost == NULL) {
        return fail(error, CAIRN_DAMAGED,
                    "no one directory has all that rank %u wrote; run `cairn repair`",
                    bundle->files[0].slot);
    }
    error_set(error, CAIRN_DAMAGED,
              "what rank %u wrote is lost: no visible directory has a sound copy of %s",
              bundle->files[0].slot, file_name(*lost).text);
    explain_absence(store, error);
    return CAIRN_DAMAGED;
}

cairn_status check_complete(cairn_store *store, const struct version *version, cairn_error *error) {
    struct needs needs = {0};
    struct inventory inventory = {0};
    const struct table *table = &store->index.table;
    /* A layout in memory says nothing of the one on disk. */
    layout_clear(&store->index.layout);
    cairn_status status = index_fetch(store, version, error);
    if (status == CAIRN_OK) {
        needs_add(&needs, version, table);
        struct stock_request request = {store->survey.sites, store->survey.count, &needs,
                                        .check_seals = true};
        status = take_stock(store, status, &request, &inventory, error);
    }
    for (size_t slot = 0; status == CAIRN_OK && slot < table->slots; slot++) {
        status = check_bundle(store, &inventory, &table->bundles[slot], error);
    }
    inventory_free(&inventory);
    needs_free(&needs);
    return status;
}
