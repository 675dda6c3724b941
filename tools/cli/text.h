/* Strings for output. Running out of memory here ends the program: no store is changing then. */
#ifndef CAIRN_CLI_TEXT_H
#define CAIRN_CLI_TEXT_H

#include <stdarg.h>
#include <stdio.h>

#include "terminal.h"

/* `allocated`, unless it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* A string under construction: print to `stream`, then end it to get the text, for free(). */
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

/* A copy, for free(), in which each byte that is not UTF-8 is spelled \xNN. */
char *text_as_utf8(const char *text);

/* Formats, and spells in that way also whatever could steer a terminal. For free(). */
char *text_escaped_v(const char *format, va_list arguments) PRINTS(1, 0);

/* The columns that escaped text fills. */
int text_width(const char *text);

#endif
