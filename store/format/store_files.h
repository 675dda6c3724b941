/* A store's files in a volume, by their ids rather than their names. */
#ifndef CAIRN_FORMAT_STORE_FILES_H
#define CAIRN_FORMAT_STORE_FILES_H

#include "model/file.h"
#include "volume/volume.h"

/* For messages: where the file is in the volume at `address`. */
struct file_address file_address(const char *address, struct file_id file);

/* volume_open_file() for a file of the store, in whichever epoch it was written. */
cairn_status file_open(const struct volume *volume, struct file_id file,
                       struct volume_file **opened, cairn_error *error);

/* The last epoch in which a file was written. CAIRN_NOT_FOUND if there is no such file. */
cairn_status file_last_epoch(const struct volume *volume, struct file_id file, uint64_t *epoch,
                             cairn_error *error);

struct listed_file {
    struct file_id file;
    const char *name; /* For volume_size() and volume_remove(). */
    uint64_t size;    /* As in struct volume_entry. */
    uint64_t epoch;
    bool is_draft;
};

/* Zero is empty. */
struct file_listing {
    struct volume_listing names;
    struct listed_file *files;
    size_t count;
    const char *foreign_name; /* Some entry that is not the store's, or NULL. */
};

/* List the store's files and drafts, apart from catalogs and pages. Free the listing whatever the
 * status. */
cairn_status files_list(const struct volume *volume, struct file_listing *listing,
                        cairn_error *error);
/* The same for one file in all its epochs, for the catalogs, for the pages, and for all but the
 * catalogs. */
cairn_status files_list_epochs(const struct volume *volume, struct file_id file,
                               struct file_listing *listing, cairn_error *error);
cairn_status files_list_catalogs(const struct volume *volume, struct file_listing *listing,
                                 cairn_error *error);
cairn_status files_list_pages(const struct volume *volume, struct file_listing *listing,
                              cairn_error *error);
cairn_status files_list_with_pages(const struct volume *volume, struct file_listing *listing,
                                   cairn_error *error);
void file_listing_free(struct file_listing *listing);

/* CAIRN_NOT_A_STORE if the listing shows other files and no sign of a store. `holds_store` is then
 * set if one of those is itself a store. */
cairn_status files_check_not_foreign(const struct volume *volume,
                                     const struct file_listing *listing, bool *holds_store,
                                     cairn_error *error);

#endif
