/* The bytes of a catalog, as docs/format.md specifies them. Format 1 is only read. */
#ifndef CAIRN_HISTORY_CATALOG_ENCODING_H
#define CAIRN_HISTORY_CATALOG_ENCODING_H

#include "history/catalog.h"

enum catalog_format { CATALOG_FORMAT_1 = 1, CATALOG_FORMAT_2 = 2 };

void catalog_encode(struct buffer *buffer, const struct catalog *catalog);

/* Into a zeroed catalog, to be cleared whatever the status. CAIRN_UNSUPPORTED if it needs a feature
 * of a later release. */
cairn_status catalog_decode(struct catalog *catalog, enum catalog_format format, const void *data,
                            size_t size, cairn_error *error);

/* The commit_id() of an encoding in either format, without decoding the rest. */
uint64_t catalog_peek_id(const void *data, size_t size);

/* A version's record, as catalogs and pages have it. Its number is not part of that, and must be
 * set before it is decoded. */
void put_version(struct buffer *buffer, const struct version *version);
void get_version(struct reader *reader, enum catalog_format format, struct arena *arena,
                 struct version *version);

/* A version's annotations are what the caller gives with a save: its note and metrics. */
void put_annotations(struct buffer *buffer, const struct version *version);
void get_annotations(struct reader *reader, struct arena *arena, struct version *version);

#endif
