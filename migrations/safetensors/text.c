#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

char *text_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

void warning(safetensors_warn warn, const char *format, ...) {
    if (warn == NULL) return;
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0) return;
    warn(message);
    free(message);
}

int prefix_length(const char *prefix) {
    size_t length = prefix != NULL ? strlen(prefix) : 0;
    while (length > 0 && prefix[length - 1] == '.') length--;
    return (int)length;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

int path_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash == NULL ? 0 : (int)(slash + 1 - path);
}

const char *path_name(const char *path) {
    return path + path_folder_length(path);
}

bool path_is_url(const char *path) {
    return strncasecmp(path, "s3:/", strlen("s3:/")) == 0 || strstr(path, "://") != NULL;
}

bool path_is_folder(const char *path) {
    struct stat facts;
    return text_ends_with(path, "/") || (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode));
}

char *path_join(const char *folder, const char *name) {
    return text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}
