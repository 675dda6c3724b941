/* Uploads are listed in the archive's catalog before any is made, and each is cancelled by a commit
 * before its file is deleted. So a version cannot be recorded as whole while one of its files is
 * about to go. This is what both archive threads know of them; all of it is local. */
#ifndef CAIRN_ARCHIVE_UPLOADS_H
#define CAIRN_ARCHIVE_UPLOADS_H

#include "base/map.h"
#include "sites/tier.h"

/* The archive, as one thread sees it through a group of its own. Zero is new. */
struct archive_view {
    struct handle *handle;
    struct tier *tier;
    uint64_t
        generation; /* The first that no file was named for, at the last update. 0 forces one. */
    struct map uploads; /* From a version's id and a file, to its place in the catalog's list. */
    struct map arrived; /* The uploads that were found sound. */
};

/* Close it whatever the status. */
cairn_status archive_view_open(struct archive_view *view, const char *address, double timeout,
                               cairn_error *error);
void archive_view_close(struct archive_view *view);

/* Read the archive's catalog if there is a new one. Sets `changed`. */
cairn_status archive_view_update(struct archive_view *view, bool *changed, cairn_error *error);

/* Call this if the tier has read its catalog in any other way. */
cairn_status archive_view_reindex(struct archive_view *view, cairn_error *error);

/* The upload of one file of a version in the catalog that was last read, or NULL. */
const struct upload *archive_view_find(const struct archive_view *view, uint64_t version_id,
                                       struct file_id file);

/* CAIRN_IO, for an archive that should be at that address and is not. */
cairn_status fail_missing_archive(const char *address, cairn_error *error);

/* Whether the archive has a copy with a sound seal that the upload may rely on. */
cairn_status upload_has_arrived(const struct volume *archive, struct hash store,
                                const struct upload *upload, bool *arrived, cairn_error *error);
/* The same, remembering those that have. */
cairn_status archive_view_has_arrived(struct archive_view *view, const struct upload *upload,
                                      bool *arrived, cairn_error *error);

#endif
