/* Writing the files of a bucket. A draft is cut into parts of one size, which are kept in memory
 * until all their bytes have been written. A file smaller than a part is published with one
 * request. A larger one is a multipart upload: each full part is sent by a thread of its own and
 * then freed, so a draft cannot be read.
 *
 * Servers differ in how they list unfinished uploads, and that takes a request of its own. So an
 * empty object named as a directory's draft is, NAME.RANDOM.tmp, marks each upload while it lasts.
 */
#ifndef CAIRN_VOLUME_BUCKET_DRAFT_H
#define CAIRN_VOLUME_BUCKET_DRAFT_H

#include "volume/bucket_private.h"

cairn_status bucket_begin_draft(struct volume *volume, const char *name, struct volume_file **draft,
                                cairn_error *error);

/* Abort the uploads of the file that the marker `name` stands for, and delete the marker. */
void bucket_remove_draft(const struct bucket *bucket, const char *name);

#endif
