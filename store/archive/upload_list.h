/* Keeping the list of uploads in the archive's next catalog in step with the queue. All of it is
 * local. */
#ifndef CAIRN_ARCHIVE_UPLOAD_LIST_H
#define CAIRN_ARCHIVE_UPLOAD_LIST_H

#include "archive/mailbox.h"
#include "archive/uploads.h"

/* Remove the uploads of one version. */
void upload_list_cancel(struct catalog *next, uint64_t version_id);

/* List each queued file that the view's catalog, which `next` replaces, does not list. */
cairn_status upload_list_add(struct catalog *next, const struct archive_view *view,
                             const struct buffer *queue, cairn_error *error);

/* Append to `ids` the id of each version in the queue whose uploads in `catalog` have all arrived.
 */
cairn_status upload_list_find_complete(const struct catalog *catalog, struct archive_view *view,
                                       const struct buffer *queue, struct buffer *ids,
                                       cairn_error *error);

#endif
