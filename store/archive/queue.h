/* Putting versions into the queue, and taking them out. Each file is given to the leader of a
 * directory that has it, so that all directories upload at once. A file that no such rank can get
 * to the archive is relayed. */
#ifndef CAIRN_ARCHIVE_QUEUE_H
#define CAIRN_ARCHIVE_QUEUE_H

#include "archive/archive_private.h"

/* Queue a version that is whole on the nodes, unless it is queued. With `is_urgent` it goes first.
 * CAIRN_DAMAGED if its index is lost. */
cairn_status queue_add(struct archive *archive, const struct version *version, bool is_urgent,
                       cairn_error *error);

/* The rest are local, and all ranks call them alike. */

bool queue_contains(const struct archive *archive, uint64_t version_id);
void queue_remove(struct archive *archive, uint64_t version_id);

/* Remove a version that cannot be archived for `damage`, so that the nodes need not keep it. */
void queue_give_up(struct archive *archive, const struct version *version,
                   const cairn_error *damage);
bool queue_gave_up(const struct archive *archive, uint64_t version_id);

#endif
