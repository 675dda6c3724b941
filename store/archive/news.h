/* News is what the archive threads of all ranks have done since the ranks last asked. It changes
 * the queue and the known catalog alike on all ranks. */
#ifndef CAIRN_ARCHIVE_NEWS_H
#define CAIRN_ARCHIVE_NEWS_H

#include "archive/archive_private.h"

struct news {
    bool has_catalog;  /* The archive has the last catalog that was posted. */
    bool is_late;      /* Some rank's deadline has passed. */
    uint64_t activity; /* Grows whenever a thread on any rank gets anything done. */
    /* By thread: how the last step failed on the lowest rank where it did. */
    cairn_error failures[ARCHIVE_THREADS];
};

cairn_status news_gather(struct archive *archive, bool is_late, struct news *news,
                         cairn_error *error);

/* Local. Take `catalog`, which is cleared, as the archive's unless a newer one is known. */
void news_adopt_catalog(struct archive *archive, struct catalog *catalog);

#endif
