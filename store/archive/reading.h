/* Reading the archive's catalog on the callers' threads, and telling the nodes' tier about it. */
#ifndef CAIRN_ARCHIVE_READING_H
#define CAIRN_ARCHIVE_READING_H

#include "archive/archive_private.h"

/* Refresh the archive's tier. An outage is recorded, and is no failure. */
cairn_status archive_read(struct archive *archive, cairn_error *error);

/* Local. Have the nodes' tier use the newest known catalog from its next refresh on. */
void archive_link(struct archive *archive);

#endif
