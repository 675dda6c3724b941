/* Garbage is the files that a catalog does not reach. Whatever is in doubt is not garbage.
 *
 * It is listed before a commit and deleted after that has succeeded. A listing taken afterwards
 * could show the files of a later writer. All of this is local, on a site's leader, and what cannot
 * be deleted is left for next time. */
#ifndef CAIRN_COMMIT_GARBAGE_H
#define CAIRN_COMMIT_GARBAGE_H

#include "format/store_files.h"
#include "history/catalog.h"

/* Zero is empty. */
struct garbage {
    struct file_listing listing;
    struct buffer files; /* Of struct listed_file. */
    bool is_complete;    /* Nothing was in doubt. */
};

void garbage_find(struct garbage *garbage, const struct catalog *catalog,
                  const struct volume *volume);
void garbage_delete(const struct garbage *garbage, struct volume *volume);
void garbage_free(struct garbage *garbage);

static inline size_t garbage_count(const struct garbage *garbage) {
    return buffer_count(&garbage->files, struct listed_file);
}

/* Delete the drafts that are no uploads of `catalog` and, unless `save_id` is 0, the files of that
 * save, which must have failed for certain. At worst this fails another writer's draft. */
void garbage_remove_unfinished(const struct catalog *catalog, struct volume *volume,
                               uint64_t save_id);

#endif
