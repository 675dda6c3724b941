/* A multipart upload writes a large object as numbered parts, which are sent in any order and from
 * any threads. The object appears, whole, when the upload is completed. The parts of an upload that
 * is neither completed nor aborted are billed for ever, and no listing of objects shows them. */
#ifndef CAIRN_S3_MULTIPART_H
#define CAIRN_S3_MULTIPART_H

#include "s3/object.h"

enum { USUAL_PART_BYTES = 8 << 20, MAX_PARTS = 10000 };

/* What completing needs to know of a part that was sent. */
struct s3_receipt {
    char etag[MAX_ETAG];
    struct s3_checksum checksum; /* Empty if none was sent. */
};

/* `upload_id` lives in `arena`. A lost reply leaves another upload behind, which has no parts and
 * so costs nothing. */
cairn_status s3_multipart_begin(struct s3_client *client, struct s3_write write,
                                struct arena *arena, const char **upload_id, cairn_error *error);

/* `index` counts from 0. Every part but the last has at least 5 MiB. `cancelled` is optional. */
cairn_status s3_multipart_send(struct s3_client *client, const char *key, const char *upload_id,
                               size_t index, const void *data, size_t size,
                               const atomic_bool *cancelled, struct s3_receipt *receipt,
                               cairn_error *error);

/* With `if_absent`, CAIRN_CONFLICT if another write has taken the key. */
cairn_status s3_multipart_complete(struct s3_client *client, struct s3_write write,
                                   const char *upload_id, const struct s3_receipt *receipts,
                                   size_t count, bool if_absent, cairn_error *error);

/* Succeeds also if the upload has already ended. */
cairn_status s3_multipart_abort(struct s3_client *client, const char *key, const char *upload_id,
                                cairn_error *error);

/* Abort every unfinished upload of this key, whoever began it. */
cairn_status s3_multipart_abort_all(struct s3_client *client, const char *key, cairn_error *error);

#endif
