/* Reading the files of a bucket. Opening one fetches its size and its tail, which is all of a small
 * file and the seal of a large one. Other reads are served by bucket_read_ahead.h if they were
 * hinted, and otherwise cost a request each. */
#ifndef CAIRN_VOLUME_BUCKET_FILE_H
#define CAIRN_VOLUME_BUCKET_FILE_H

#include "volume/volume.h"

cairn_status bucket_open_file(const struct volume *volume, const char *name,
                              struct volume_file **file, cairn_error *error);

#endif
