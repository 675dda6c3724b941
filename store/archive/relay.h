/* Relaying a file sends it through the group to the archive's leader, which writes it. That is for
 * files whose holders cannot reach the archive, and for those whose first source proved damaged. */
#ifndef CAIRN_ARCHIVE_RELAY_H
#define CAIRN_ARCHIVE_RELAY_H

#include "archive/archive_private.h"

/* Relay the files that the archive's catalog lists and that have not arrived. A version with no
 * sound copy of one is given up. Sets `is_waiting` if others are not listed yet. */
cairn_status relay_files(struct archive *archive, bool *is_waiting, cairn_error *error);

/* Local. Whether some queued file is to be relayed. */
bool relay_is_needed(const struct archive *archive);

#endif
