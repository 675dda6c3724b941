/* The history's own files, on their way from a rank's directory to the archive: the indexes of
 * versions, so that their statistics outlive the nodes, and pages (see history/page.h). This is for
 * the catalog writer, and all of it is local. */
#ifndef CAIRN_ARCHIVE_HISTORY_COPY_H
#define CAIRN_ARCHIVE_HISTORY_COPY_H

#include "archive/mailbox.h"
#include "history/page.h"

struct history_copy {
    struct mailbox *mailbox;
    const struct volume *home;
    struct volume *archive;
    struct page_cache cache; /* For a merge. */
    struct map pages;        /* The ids of those that the archive is known to have, or to lack. */
};

void history_copy_free(struct history_copy *history);

/* Reads from the directory, and else from the archive, into `cache`. */
struct page_source history_copy_source(struct history_copy *history);

/* Copy the indexes that the archive lacks. One that is damaged here is left out. Sets `is_done`
 * unless more remain. */
cairn_status history_copy_indexes(const struct history_copy *history, const struct catalog *nodes,
                                  bool *is_done, cairn_error *error);

/* Copy the pages of the archive's next catalog that it lacks. If one is damaged or missing here,
 * its versions are pinned, so that the archive keeps what it has of them. */
cairn_status history_copy_pages(struct history_copy *history, struct catalog *next,
                                cairn_error *error);

#endif
