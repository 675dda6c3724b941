#include "format/store_files.h"

#include <stdio.h>

struct file_address file_address(const char *address, struct file_id file) {
    return volume_file_address(address, file_name(file).text);
}

cairn_status file_open(const struct volume *volume, struct file_id file,
                       struct volume_file **opened, cairn_error *error) {
    return volume_open_file(volume, file_name(file).text, opened, error);
}

cairn_status files_list(const struct volume *volume, struct file_listing *listing,
                        cairn_error *error) {
    cairn_status status = volume_list(volume, "", &listing->names, error);
    if (status != CAIRN_OK) return status;
    size_t count = buffer_count(&listing->names.entries, struct volume_entry);
    listing->files = arena_new(&listing->names.arena, struct listed_file, count);
    if (listing->files == NULL) return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct volume_entry entry = buffer_items(&listing->names.entries, struct volume_entry)[i];
        struct listed_file listed = {.name = entry.name, .is_draft = entry.draft_of != NULL};
        if (file_parse(listed.is_draft ? entry.draft_of : entry.name, &listed.file)) {
            listing->files[listing->count++] = listed;
        } else if (entry.name[0] != '.' && strcmp(entry.name, "lost+found") != 0) {
            listing->foreign_name = entry.name;
        }
    }
    return CAIRN_OK;
}

void file_listing_free(struct file_listing *listing) {
    volume_listing_free(&listing->names);
    *listing = (struct file_listing){0};
}

/* Naming the folder above a store is a common mistake. */
static void suggest_child(const struct volume *volume, const struct volume_listing *names,
                          cairn_error *error) {
    enum { MOST_TRIED = 256 };
    size_t count = buffer_count(&names->entries, struct volume_entry);
    for (size_t i = 0; i < count && i < MOST_TRIED; i++) {
        const char *child = buffer_items(&names->entries, struct volume_entry)[i].name;
        struct file_address catalog = file_address(child, (struct file_id){.kind = FILE_CATALOG});
        uint64_t size = 0;
        cairn_error ignored;
        if (child[0] == '.' || volume_size(volume, catalog.text, &size, &ignored) != CAIRN_OK)
            continue;
        error_append(error, "; did you mean %s?",
                     volume_file_address(volume_address(volume), child).text);
        return;
    }
}

cairn_status files_check_not_foreign(const struct volume *volume,
                                     const struct file_listing *listing, cairn_error *error) {
    if (listing->foreign_name == NULL || listing->names.had_writer || listing->count > 0)
        return CAIRN_OK;
    error_set(error, CAIRN_NOT_A_STORE,
              "%s is not a store, and not empty either: it holds \"%s\" and no catalog",
              volume_address(volume), listing->foreign_name);
    suggest_child(volume, &listing->names, error);
    return CAIRN_NOT_A_STORE;
}
