/* The backlog is the versions that the nodes keep only because they have yet to be archived. A slow
 * or absent archive must not fill the nodes' disks with it. */
#ifndef CAIRN_ARCHIVE_BACKLOG_H
#define CAIRN_ARCHIVE_BACKLOG_H

#include "commit/change.h"

/* While a directory lacks the room for the save that `change` has begun, give up the oldest version
 * of the backlog, with a warning. Tagged versions are never in it, and those that the archive's
 * policy would keep for good go last. With `ran_out`, one is given up whatever the disks report,
 * since they do not show quotas. */
cairn_status backlog_make_room(struct change *change, bool ran_out, cairn_error *error);

#endif
