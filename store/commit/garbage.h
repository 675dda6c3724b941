/* Garbage is the files that no version reaches. Whatever is in doubt stays. All of it is local, on
 * a site's leader, and what cannot be deleted is left for next time. */
#ifndef CAIRN_COMMIT_GARBAGE_H
#define CAIRN_COMMIT_GARBAGE_H

#include "history/catalog.h"
#include "volume/volume.h"

void garbage_collect(const struct catalog *catalog, struct volume *volume);
/* How many files that would delete. */
size_t garbage_count(const struct catalog *catalog, struct volume *volume);
/* Delete drafts and, unless `save_id` is 0, the files of that save. */
void garbage_remove_unfinished(struct volume *volume, uint64_t save_id);

#endif
