/* Building and escaping strings for output. Running out of memory here ends the program, which is
 * safe because no store is being changed at that time. */
#ifndef CAIRN_CLI_TEXT_H
#define CAIRN_CLI_TEXT_H

#include <stdarg.h>
#include <stdio.h>

#include "terminal.h"

/* Returns `allocated`, or ends the program if it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* A builder makes a string: print to `stream`, then call builder_end(). The caller frees the
 * result. */
struct builder {
    FILE *stream;
    char *text;
    size_t length;
};

void builder_begin(struct builder *builder);
char *builder_end(struct builder *builder);

/* Print `separator` unless the text is empty, and then the rest. */
void builder_add(struct builder *builder, const char *separator, const char *format, ...)
    PRINTS(3, 4);

/* Returns a copy in which each byte that is not valid UTF-8 is written as \xNN. The caller frees
 * it. */
char *text_as_utf8(const char *text);

/* Format a string, and write invalid UTF-8 and control characters as \xNN. The caller frees it. */
char *text_escaped_v(const char *format, va_list arguments) PRINTS(1, 0);

/* The width of escaped text on a terminal, in columns. */
int text_width(const char *text);

#endif
