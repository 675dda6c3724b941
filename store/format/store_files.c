#include "format/store_files.h"

#include <stdio.h>

#include "format/lease_files.h"

struct file_address file_address(const char *address, struct file_id file) {
    return volume_file_address(address, file_name(file).text);
}

cairn_status file_open(const struct volume *volume, struct file_id file,
                       struct volume_file **opened, cairn_error *error) {
    cairn_status status = volume_open_file(volume, file_name(file).text, opened, error);
    if (status != CAIRN_NOT_FOUND || !file_is_segment(file)) return status;
    uint64_t epoch = 0;
    status = file_last_epoch(volume, file, &epoch, error);
    if (status != CAIRN_OK) return status;
    return volume_open_file(volume, file_name_in_epoch(file, epoch).text, opened, error);
}

cairn_status file_last_epoch(const struct volume *volume, struct file_id file, uint64_t *epoch,
                             cairn_error *error) {
    struct file_listing listing = {0};
    cairn_status status = files_list_epochs(volume, file, &listing, error);
    bool found = false;
    for (size_t i = 0; i < listing.count; i++) {
        if (listing.files[i].is_draft || (found && listing.files[i].epoch < *epoch)) continue;
        *epoch = listing.files[i].epoch;
        found = true;
    }
    file_listing_free(&listing);
    if (status != CAIRN_OK || found) return status;
    return fail(error, CAIRN_NOT_FOUND, "%s is missing",
                file_address(volume_address(volume), file).text);
}

static bool is_harmless(const char *name) {
    return name[0] == '.' || strcmp(name, "lost+found") == 0 ||
           strcmp(name, CATALOG_FOLDER_NAME) == 0 || strcmp(name, LEASE_FOLDER_NAME) == 0 ||
           strcmp(name, PAGE_FOLDER_NAME) == 0;
}

static cairn_status list_prefix(const struct volume *volume, const char *prefix,
                                struct file_listing *listing, cairn_error *error) {
    cairn_status status = volume_list(volume, prefix, &listing->names, error);
    if (status != CAIRN_OK) return status;
    size_t count = buffer_count(&listing->names.entries, struct volume_entry);
    listing->files = arena_new(&listing->names.arena, struct listed_file, count);
    if (listing->files == NULL) return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct volume_entry entry = buffer_items(&listing->names.entries, struct volume_entry)[i];
        struct listed_file listed = {
            .name = entry.name, .size = entry.size, .is_draft = entry.draft_of != NULL};
        if (file_parse_with_epoch(listed.is_draft ? entry.draft_of : entry.name, &listed.file,
                                  &listed.epoch)) {
            listing->files[listing->count++] = listed;
        } else if (!is_harmless(entry.name)) {
            listing->foreign_name = entry.name;
        }
    }
    return CAIRN_OK;
}

cairn_status files_list(const struct volume *volume, struct file_listing *listing,
                        cairn_error *error) {
    return list_prefix(volume, "", listing, error);
}

cairn_status files_list_epochs(const struct volume *volume, struct file_id file,
                               struct file_listing *listing, cairn_error *error) {
    struct file_name stem = file_name(file);
    strchr(stem.text, '.')[1] = '\0';
    return list_prefix(volume, stem.text, listing, error);
}

cairn_status files_list_catalogs(const struct volume *volume, struct file_listing *listing,
                                 cairn_error *error) {
    return list_prefix(volume, CATALOG_FOLDER, listing, error);
}

cairn_status files_list_pages(const struct volume *volume, struct file_listing *listing,
                              cairn_error *error) {
    return list_prefix(volume, PAGE_FOLDER, listing, error);
}

cairn_status files_list_with_pages(const struct volume *volume, struct file_listing *listing,
                                   cairn_error *error) {
    cairn_status status = volume_list(volume, PAGE_FOLDER, &listing->names, error);
    return status == CAIRN_OK ? files_list(volume, listing, error) : status;
}

void file_listing_free(struct file_listing *listing) {
    volume_listing_free(&listing->names);
    *listing = (struct file_listing){0};
}

/* Naming the folder above a store is a common mistake. */
static bool suggest_child(const struct volume *volume, const struct volume_listing *names,
                          cairn_error *error) {
    enum { MOST_TRIED = 256 };
    size_t count = buffer_count(&names->entries, struct volume_entry);
    for (size_t i = 0; i < count && i < MOST_TRIED; i++) {
        const char *child = buffer_items(&names->entries, struct volume_entry)[i].name;
        struct file_address catalog = file_address(child, (struct file_id){.kind = FILE_MARKER});
        uint64_t size = 0;
        cairn_error ignored;
        if (child[0] == '.' || volume_size(volume, catalog.text, &size, &ignored) != CAIRN_OK)
            continue;
        error_append(error, "; did you mean %s?",
                     volume_file_address(volume_address(volume), child).text);
        return true;
    }
    return false;
}

cairn_status files_check_not_foreign(const struct volume *volume,
                                     const struct file_listing *listing, bool *holds_store,
                                     cairn_error *error) {
    if (listing->foreign_name == NULL || listing->names.had_writer || listing->count > 0)
        return CAIRN_OK;
    error_set(error, CAIRN_NOT_A_STORE,
              "%s is not a store, and not empty either: it holds \"%s\" and no catalog",
              volume_address(volume), listing->foreign_name);
    *holds_store = suggest_child(volume, &listing->names, error);
    return CAIRN_NOT_A_STORE;
}
