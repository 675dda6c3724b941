/* Merging several catalogs of one store into one history.
 *
 * One of them, the winner, gives the head, the terms and the versions' numbers. Versions that only
 * the others have become branches, under new numbers. Tags, notes, metrics and settings come from
 * whichever catalog edited them last. A version that one catalog has dropped stays dropped.
 *
 * The winner gives the pages too. Where two catalogs have the same pages their numbers agree, so a
 * merge reads only pages that one has and the other lacks. If one of those is lost, its versions
 * are left out, and another catalog's records of them become a branch. */
#ifndef CAIRN_HISTORY_MERGE_H
#define CAIRN_HISTORY_MERGE_H

#include "history/page.h"

struct merge {
    /* The catalogs of the tier that the result is for. There may be none. */
    const struct catalog *const *own;
    size_t own_count;
    const struct catalog *other;  /* The other tier's catalog, or NULL. */
    const struct catalog *winner; /* One of those. */
    bool for_archive;
    /* For a repair: where two catalogs disagree on a tag or a note, keep both. */
    bool keep_both;
    const struct page_cache *pages; /* Filled by merge_fetch_pages(). May be NULL. */
};

/* Fetch the pages that the merge needs. Allocates nothing, so it fails only as `source` does. */
cairn_status merge_fetch_pages(const struct merge *merge, const struct page_source *source,
                               cairn_error *error);

/* Into a zeroed catalog, which then descends from all of `own`. The first of those gives it its
 * commit and its list of directories. Running out of memory fails its arena. */
void catalog_merge(struct catalog *merged, const struct merge *merge);

#endif
