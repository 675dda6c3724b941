#include "s3/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"
#define WHITE_SPACE " \t\r\n"

const char *arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_new(arena, char, size);
    if (text == NULL) return "";
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *percent_encode(struct arena *arena, const char *text, const char *also_kept) {
    char *encoded = arena_new(arena, char, 3 * strlen(text) + 1);
    if (encoded == NULL) return "";
    for (char *end = encoded; *text != '\0'; text++) {
        if (strchr(UNRESERVED, *text) != NULL || strchr(also_kept, *text) != NULL) {
            *end++ = *text;
        } else {
            end += sprintf(end, "%%%02X", (unsigned char)*text);
        }
    }
    return encoded;
}

const char *percent_decode(struct arena *arena, const char *text) {
    char *decoded = arena_new(arena, char, strlen(text) + 1);
    if (decoded == NULL) return "";
    for (char *end = decoded; *text != '\0'; text++) {
        if (*text == '%' && strspn(text + 1, "0123456789abcdefABCDEF") >= 2) {
            *end++ = (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *end++ = *text == '+' ? ' ' : *text;
        }
    }
    return decoded;
}

char *text_trim(char *text) {
    text += strspn(text, WHITE_SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(WHITE_SPACE, text[length - 1]) != NULL) length--;
    text[length] = '\0';
    return text;
}

bool text_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

const char *environment_value(const char *name) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}
