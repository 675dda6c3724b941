/* Merging several catalogs of one store into one history.
 *
 * One of them, the winner, gives the head, the terms and the versions' numbers. Versions that only
 * the others have become branches, under new numbers. Tags, notes, metrics and settings come from
 * whichever catalog edited them last. A version that one catalog has dropped stays dropped. */
#ifndef CAIRN_HISTORY_MERGE_H
#define CAIRN_HISTORY_MERGE_H

#include "history/catalog.h"

struct merge {
    /* The catalogs of the tier that the result is for. There may be none. */
    const struct catalog *const *own;
    size_t own_count;
    const struct catalog *other;  /* The other tier's catalog, or NULL. */
    const struct catalog *winner; /* One of those. */
    bool for_archive;
    /* For a repair: where two catalogs disagree on a tag or a note, keep both. */
    bool keep_both;
};

/* Into a zeroed catalog, which then descends from all of `own`. The first of those gives it its
 * commit and its list of directories. Running out of memory fails its arena. */
void catalog_merge(struct catalog *merged, const struct merge *merge);

#endif
