/* The catalog writer is the thread that commits to the archive, on the archive's leader. Each
 * commit merges the nodes' newest catalog into the archive's, lists the uploads of newly queued
 * versions, and records those whose files have all arrived as whole.
 *
 * The nodes give the archive its head only if their catalog follows the archive's. Otherwise their
 * versions become a branch. */
#ifndef CAIRN_ARCHIVE_CATALOG_WRITER_H
#define CAIRN_ARCHIVE_CATALOG_WRITER_H

#include "archive/mailbox.h"

extern const struct thread_type catalog_writer_type;

#endif
