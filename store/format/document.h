/* A document is a sealed file of one record: a catalog, a layout or a table. */
#ifndef CAIRN_FORMAT_DOCUMENT_H
#define CAIRN_FORMAT_DOCUMENT_H

#include "format/seal.h"

/* Write and flush a draft, for the caller to publish and close. */
cairn_status document_draft(struct volume *volume, struct file_label label,
                            const struct buffer *bytes, struct volume_file **draft,
                            cairn_error *error);

/* Write a document, replacing any of that name. The name is durable after volume_sync(). */
cairn_status document_write(struct volume *volume, struct file_label label,
                            const struct buffer *bytes, cairn_error *error);

/* Replace `bytes` with a document's content, and fill in the ids of `label` that were 0.
 * CAIRN_NOT_FOUND if there is no such file. */
cairn_status document_read(const struct volume *volume, struct file_label *label,
                           struct buffer *bytes, cairn_error *error);

#endif
