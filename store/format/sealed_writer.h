/* Writing a sealed file: LMDB fills a draft with records, and the seal is appended. */
#ifndef CAIRN_FORMAT_SEALED_WRITER_H
#define CAIRN_FORMAT_SEALED_WRITER_H

#include "format/record.h"
#include "format/seal.h"

struct sealed_writer;

/* Begin a draft of the file that `label` names, which will get at most this many bytes and records.
 * Free the writer whatever the status. */
cairn_status sealed_create(struct volume *volume, struct file_label label, uint64_t bytes,
                           uint64_t records, struct sealed_writer **writer, cairn_error *error);

/* Add a record with a new key. All puts and the finish must come from one thread. */
cairn_status sealed_put(struct sealed_writer *writer, const struct key *key, const void *data,
                        size_t size, cairn_error *error);

/* Seal and flush a file of one or more records, and give its size. The draft becomes the caller's,
 * to publish and close. */
cairn_status sealed_finish(struct sealed_writer *writer, struct volume_file **draft, uint64_t *size,
                           cairn_error *error);

/* Removes the draft unless it was finished. NULL is allowed. */
void sealed_writer_free(struct sealed_writer *writer);

#endif
