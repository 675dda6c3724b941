#include "json_reader.h"

#include <string.h>

#include "failure.h"

/* Room for the longest name with every byte escaped. */
enum { KEY_LIMIT = 6 * CAIRN_MAX_NAME + 2 };

static cairn_status malformed(const struct json_reader *reader, const char *cause,
                              cairn_error *error) {
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < reader->at; i++) {
        line += reader->text[i] == '\n';
        column = reader->text[i] == '\n' ? 1 : column + 1;
    }
    return failure(error, CAIRN_INVALID, "bad JSON at line %zu, column %zu: %s", line, column,
                   cause);
}

/* Report a syntax error, naming the usual mistakes of hand-edited files where it can. */
static cairn_status unexpected(struct json_reader *reader, const char *otherwise,
                               cairn_error *error) {
    char found = json_peek(reader);
    if (reader->at == reader->size) return malformed(reader, "the text ends too soon", error);
    if (found == '/' || found == '#') return malformed(reader, "JSON has no comments", error);
    return malformed(reader, otherwise, error);
}

char json_peek(struct json_reader *reader) {
    for (; reader->at < reader->size; reader->at++) {
        char next = reader->text[reader->at];
        if (next != ' ' && next != '\t' && next != '\r' && next != '\n') return next;
    }
    return '\0';
}

static bool take(struct json_reader *reader, char wanted) {
    if (json_peek(reader) != wanted) return false;
    reader->at++;
    return true;
}

cairn_status json_read_value(struct json_reader *reader, size_t limit, json_t **value,
                             cairn_error *error) {
    if (json_peek(reader) == '\0') return unexpected(reader, "a value was expected", error);
    size_t left = reader->size - reader->at;
    size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    json_error_t outcome;
    *value = json_loadb(reader->text + reader->at, left < limit ? left : limit, flags, &outcome);
    reader->at += (size_t)outcome.position;
    if (*value != NULL) return CAIRN_OK;
    /* Jansson leaves the text empty for most failed allocations. */
    if (outcome.text[0] == '\0' || json_error_code(&outcome) == json_error_out_of_memory) {
        return memory_failure(error);
    }
    if (left > limit && (size_t)outcome.position + sizeof "\\u0000" > limit) {
        return failure(error, CAIRN_INVALID, "an entry is over its limit of %zu bytes", limit);
    }
    return malformed(reader, outcome.text, error);
}

const char *json_plain_string(const json_t *value) {
    const char *text = json_string_value(value);
    return text != NULL && strlen(text) == json_string_length(value) ? text : NULL;
}

static cairn_status read_member(struct json_reader *reader, json_visitor visit, void *context,
                                cairn_error *error) {
    if (json_peek(reader) == '}') return malformed(reader, "a comma stands before this '}'", error);
    if (json_peek(reader) != '"') return unexpected(reader, "a quoted name was expected", error);
    json_t *key = NULL;
    cairn_status status = json_read_value(reader, KEY_LIMIT, &key, error);
    if (status != CAIRN_OK) return status;
    if (json_plain_string(key) == NULL) {
        status = malformed(reader, "a name holds a NUL", error);
    } else if (!take(reader, ':')) {
        status = unexpected(reader, "':' was expected", error);
    } else {
        status = visit(reader, json_string_value(key), context, error);
    }
    json_decref(key);
    return status;
}

cairn_status json_read_object(struct json_reader *reader, json_visitor visit, void *context,
                              cairn_error *error) {
    if (!take(reader, '{')) return unexpected(reader, "'{' was expected", error);
    if (take(reader, '}')) return CAIRN_OK;
    do {
        cairn_status status = read_member(reader, visit, context, error);
        if (status != CAIRN_OK) return status;
    } while (take(reader, ','));
    return take(reader, '}') ? CAIRN_OK : unexpected(reader, "',' or '}' was expected", error);
}

cairn_status json_read_document(const void *text, size_t size, json_visitor visit, void *context,
                                cairn_error *error) {
    struct json_reader reader = {.text = text, .size = size};
    cairn_status status = json_read_object(&reader, visit, context, error);
    if (status != CAIRN_OK) return status;
    (void)json_peek(&reader);
    return reader.at == size ? CAIRN_OK : unexpected(&reader, "text follows the end", error);
}
