#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(cairn_error *error, const char *text) {
    size_t used = strlen(error->message);
    size_t length = strnlen(text, sizeof error->message - used - 1);
    memcpy(error->message + used, text, length);
    error->message[used + length] = '\0';
}

void failure_set(cairn_error *error, cairn_status status, int code, const char *format, ...) {
    *error = (cairn_error){.status = status, .rank = -1};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    if (code == 0) return;
    char reason[128];
    append(error, ": ");
    append(error, strerror_r(code, reason, sizeof reason));
}

void failure_prefix(cairn_error *error, const char *format, ...) {
    const cairn_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    append(error, cause.message);
}
