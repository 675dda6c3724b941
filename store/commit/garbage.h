/* Garbage is the files that a catalog does not reach. Whatever is in doubt is not garbage. It is
 * listed before a commit and deleted after that has succeeded, since a listing taken afterwards
 * could show the files of a later writer.
 *
 * Most garbage belongs to versions that were pruned, and no writer can want it back. A stray is a
 * file of no version at all. A killed save leaves strays, but so does one that is still at work.
 * A reclaim is a commit after which strays are deleted. The catalog records the last one, so that a
 * save which loses a race can tell whether its files are still there.
 *
 * All of this is local, on a site's leader, and what cannot be deleted is left for next time. */
#ifndef CAIRN_COMMIT_GARBAGE_H
#define CAIRN_COMMIT_GARBAGE_H

#include "format/store_files.h"
#include "sites/leases.h"

/* Zero is empty. */
struct garbage {
    struct file_listing listing;
    struct buffer files; /* Of struct listed_file. */
    size_t strays;       /* They come first. */
    bool is_complete;    /* Nothing was in doubt. */
};

/* The catalog must not have been trimmed yet, since the tables of the versions that it then loses
 * are garbage too. Pages are looked at only `with_pages`. */
void garbage_find(struct garbage *garbage, const struct catalog *catalog,
                  const struct volume *volume, bool with_pages);
/* Add the drafts of the uploads that `before` lists and `next` does not. */
void garbage_add_ended_uploads(struct garbage *garbage, const struct catalog *before,
                               const struct catalog *next);
void garbage_spare_strays(struct garbage *garbage);
/* Spares what readers hold (see sites/leases.h), unless the volume is short of space. */
void garbage_delete(struct garbage *garbage, const struct tier *tier, struct volume *volume);
void garbage_free(struct garbage *garbage);

static inline size_t garbage_count(const struct garbage *garbage) {
    return buffer_count(&garbage->files, struct listed_file);
}

/* Delete the drafts that are no uploads of the tier's catalog, unless one of those rivals is at
 * work. At worst this fails another writer's draft. */
void garbage_remove_drafts(const struct tier *tier, struct volume *volume, unsigned rivals);

/* Delete the files of a save that has failed for certain. */
void garbage_remove_save(struct volume *volume, uint64_t save_id);

#endif
