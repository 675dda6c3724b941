/* Reads a JSON object a member at a time. Jansson does the parsing, but its tree of a whole
 * document is up to a hundred times the size of the text, and a header may be 100 MB. */
#ifndef CAIRN_SAFETENSORS_JSON_READER_H
#define CAIRN_SAFETENSORS_JSON_READER_H

#include <jansson.h>

#include "cairn.h"

struct json_reader {
    const char *text;
    size_t size;
    size_t at;
};

/* Must consume the member's value. */
typedef cairn_status (*json_visitor)(struct json_reader *reader, const char *key, void *context,
                                     cairn_error *error);

/* The next character that is not white space, or 0 at the end. */
char json_peek(struct json_reader *reader);

/* Parse a value whose text is at most `limit` bytes. */
cairn_status json_read_value(struct json_reader *reader, size_t limit, json_t **value,
                             cairn_error *error);

cairn_status json_read_object(struct json_reader *reader, json_visitor visit, void *context,
                              cairn_error *error);

/* Read a text that holds one object and nothing else. */
cairn_status json_read_document(const void *text, size_t size, json_visitor visit, void *context,
                                cairn_error *error);

/* The text of a string that has no NUL in it, otherwise NULL. */
const char *json_plain_string(const json_t *value);

#endif
