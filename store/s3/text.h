/* Strings for requests. Each result lives in an arena. When memory runs out the result is "" and
 * the arena remembers the failure, so that a caller checks once. */
#ifndef CAIRN_S3_TEXT_H
#define CAIRN_S3_TEXT_H

#include "base/arena.h"
#include "base/error.h"

/* An HTTP header, or a parameter of a query. */
struct field {
    const char *name;
    const char *value;
};

const char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Percent-encode all but the unreserved characters of RFC 3986 and those in `also_kept`. */
const char *percent_encode(struct arena *arena, const char *text, const char *also_kept);

/* Undo the encoding of a key in a listing, where "+" stands for a space. */
const char *percent_decode(struct arena *arena, const char *text);

/* Drop white space from both ends, in place. */
char *text_trim(char *text);

bool text_starts_with(const char *text, const char *start);

/* An environment variable, or NULL if it is unset or empty. */
const char *environment_value(const char *name);

#endif
