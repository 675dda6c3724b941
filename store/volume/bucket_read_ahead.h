/* Fetches the ranges that a reader has said it will read, before it asks for them. A request takes
 * tens of milliseconds whatever its size, so reading is fast only with several large ones at once.
 *
 *   span    Expected ranges that lie close together in one object, fetched by one request.
 *   window  The spans that are fetched or kept: those just ahead of the reader and just behind.
 *
 * One of these serves all files of a volume, so memory is bounded however many are open. Threads
 * may share it. It affects only speed: what it cannot give, the caller requests itself. */
#ifndef CAIRN_VOLUME_BUCKET_READ_AHEAD_H
#define CAIRN_VOLUME_BUCKET_READ_AHEAD_H

#include "s3/object.h"

struct read_ahead;

cairn_status read_ahead_new(struct s3_client *client, struct read_ahead **ahead,
                            cairn_error *error);
/* Every object must have been forgotten. NULL is allowed. */
void read_ahead_free(struct read_ahead *ahead);

/* The range will be read after those expected before it. Nothing is fetched before the next read.
 */
void read_ahead_expect(struct read_ahead *ahead, const struct s3_object *object, uint64_t offset,
                       uint64_t size);

/* Whether that byte was expected, so that reading it needs no request of its own. */
bool read_ahead_has(struct read_ahead *ahead, const struct s3_object *object, uint64_t offset);

/* Copy as much of the start of a range as was expected, waiting for it if need be. Returns the
 * number of bytes. */
size_t read_ahead_take(struct read_ahead *ahead, const struct s3_object *object, uint64_t offset,
                       uint8_t *data, size_t size);

/* Stop and free all work on an object that nobody is reading. */
void read_ahead_forget(struct read_ahead *ahead, const struct s3_object *object);

#endif
