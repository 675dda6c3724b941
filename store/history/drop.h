/* Dropping a version is an operator's choice to delete its data, whatever retention says. The
 * version is marked, the mark goes to the other tier with the history, and each tier deletes its
 * own data at its next commit. The version's metrics and statistics stay, as after a prune. */
#ifndef CAIRN_HISTORY_DROP_H
#define CAIRN_HISTORY_DROP_H

#include "history/line.h"

/* Why the catalog's tier must keep the version's data even if it is dropped, or NULL. A drop can
 * meet a tag or a rollback that was made meanwhile in the other tier, and then gives way. */
const char *drop_obstacle(const struct catalog *catalog, const struct version *version);

/* The branch of a version that is off the head's line: the version, all that descends from it, and
 * those of its ancestors that lead nowhere else. A branch has either detached versions or others.
 * Resident versions only, by catalog_place(); NULL when out of memory. */
bool *drop_find_branch(const struct catalog *catalog, const struct line *line,
                       const struct version *version, struct arena *arena);

/* Mark the data of dropped versions as pruned, and as no longer due to be archived. */
void drop_apply(struct catalog *catalog);

#endif
