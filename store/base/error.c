#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CAPACITY = sizeof(((cairn_error *)0)->message) };

/* Messages quote names from files and other ranks, so characters that could control a terminal are
 * escaped: the ASCII controls and, in UTF-8, U+0080 to U+009F. */
static bool is_control(const unsigned char *text, size_t at) {
    if (text[at] < 0x20 || text[at] == 0x7f) return true;
    if (text[at] == 0xc2) return text[at + 1] >= 0x80 && text[at + 1] < 0xa0;
    return at > 0 && text[at - 1] == 0xc2 && text[at] >= 0x80 && text[at] < 0xa0;
}

static void append_escaped(cairn_error *error, const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t used = strlen(error->message);
    size_t i = 0;
    for (; bytes[i] != '\0' && used + sizeof "\\xff..." <= CAPACITY; i++) {
        if (is_control(bytes, i)) {
            used += (size_t)snprintf(error->message + used, CAPACITY - used, "\\x%02x", bytes[i]);
        } else {
            error->message[used++] = text[i];
        }
    }
    (void)snprintf(error->message + used, CAPACITY - used, "%s", bytes[i] != '\0' ? "..." : "");
}

static void PRINTF_LIKE(2, 0) append(cairn_error *error, const char *format, va_list arguments) {
    char text[CAPACITY];
    (void)vsnprintf(text, sizeof text, format, arguments);
    append_escaped(error, text);
}

void error_clear(cairn_error *error) {
    error->status = CAIRN_OK;
    error->rank = -1;
    error->buffers_changed = false;
    error->cause = CAIRN_CAUSE_OTHER;
    error->message[0] = '\0';
}

void error_set(cairn_error *error, cairn_status status, const char *format, ...) {
    error_clear(error);
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void error_set_system(cairn_error *error, int code, const char *format, ...) {
    error_clear(error);
    error->status = CAIRN_IO;
    if (code == ENOSPC || code == EDQUOT) error->status = CAIRN_NO_SPACE;
    if (code == ENOMEM) error->status = CAIRN_NO_MEMORY;
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
    char reason[128];
    error_append(error, ": %s", strerror_r(code, reason, sizeof reason));
}

void error_prefix(cairn_error *error, const char *format, ...) {
    char rest[CAPACITY];
    memcpy(rest, error->message, CAPACITY);
    error->message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
    append_escaped(error, rest);
}

void error_append(cairn_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}
