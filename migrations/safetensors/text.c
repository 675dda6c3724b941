#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

char *text_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

int path_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash == NULL ? 0 : (int)(slash + 1 - path);
}

bool path_is_folder(const char *path) {
    struct stat facts;
    return text_ends_with(path, "/") || (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode));
}

char *path_join(const char *folder, const char *name) {
    return text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}
