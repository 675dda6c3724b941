/* A walk visits versions from the newest to the oldest, whether they are resident or in pages (see
 * page.h). It reads only the pages that can hold a version that it wants, and passes over the
 * versions of a page that is lost. It is collective if its source of pages is. */
#ifndef CAIRN_HISTORY_WALK_H
#define CAIRN_HISTORY_WALK_H

#include "history/page.h"

struct walk {
    const struct catalog *catalog;
    const struct page_source *pages;
    bool only_line;
    /* Inclusive bounds, which the caller may narrow. */
    uint64_t lowest_iteration;
    uint64_t highest_iteration;

    uint64_t next;               /* A number, or 0 at the end. */
    const struct page *required; /* The page that was last asked for. */
};

/* Over the head's line, or over every branch. */
struct walk walk_begin(const struct catalog *catalog, const struct page_source *pages,
                       bool only_line);

/* Sets `version` to NULL at the end. */
cairn_status walk_next(struct walk *walk, const struct version **version, cairn_error *error);

/* These find one version, and set `version` to NULL if there is none or its page is lost. */
cairn_status walk_to_number(const struct catalog *catalog, const struct page_source *pages,
                            uint64_t number, const struct version **version, cairn_error *error);
cairn_status walk_to_id(const struct catalog *catalog, const struct page_source *pages, uint64_t id,
                        const struct version **version, cairn_error *error);

#endif
