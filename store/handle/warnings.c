#include "handle/warnings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A caller that never takes its warnings must not run out of memory. */
enum { MOST_WARNINGS = 64 };

struct warning {
    struct warning *next;
    cairn_error text;
};

void warnings_begin(struct warnings *warnings) {
    *warnings = (struct warnings){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void warnings_add(struct warnings *warnings, const char *format, va_list arguments) {
    struct warning *warning = calloc(1, sizeof *warning);
    if (warning == NULL) return;
    char text[sizeof warning->text.message];
    (void)vsnprintf(text, sizeof text, format, arguments);
    error_append(&warning->text, "%s", text);

    pthread_mutex_lock(&warnings->mutex);
    struct warning **link = &warnings->first;
    size_t count = 0;
    for (; *link != NULL; link = &(*link)->next, count++) {
        if (strcmp((*link)->text.message, warning->text.message) == 0) break;
    }
    bool wanted = *link == NULL && count < MOST_WARNINGS;
    if (wanted) *link = warning;
    pthread_mutex_unlock(&warnings->mutex);
    if (!wanted) free(warning);
}

const char *warnings_take(struct warnings *warnings) {
    free(warnings->taken);
    pthread_mutex_lock(&warnings->mutex);
    struct warning *warning = warnings->taken = warnings->first;
    if (warning != NULL) warnings->first = warning->next;
    pthread_mutex_unlock(&warnings->mutex);
    return warning != NULL ? warning->text.message : NULL;
}

void warnings_end(struct warnings *warnings) {
    pthread_mutex_destroy(&warnings->mutex);
    free(warnings->taken);
    while (warnings->first != NULL) {
        struct warning *next = warnings->first->next;
        free(warnings->first);
        warnings->first = next;
    }
}
