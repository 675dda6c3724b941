/* What the engine tells its caller apart from a status: warnings and progress. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "operations/store.h"

/* A caller that never takes them must not run out of memory for it. */
enum { MOST_WARNINGS = 64 };

struct warning {
    struct warning *next;
    cairn_error text;
};

void store_warn(cairn_store *store, const char *format, ...) {
    struct warning *warning = calloc(1, sizeof *warning);
    if (warning == NULL) return;
    char text[sizeof warning->text.message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    error_append(&warning->text, "%s", text);

    struct common *common = store->common;
    pthread_mutex_lock(&common->warning_mutex);
    struct warning **link = &common->warnings;
    size_t count = 0;
    for (; *link != NULL; link = &(*link)->next, count++) {
        if (strcmp((*link)->text.message, warning->text.message) == 0) break;
    }
    bool wanted = *link == NULL && count < MOST_WARNINGS;
    if (wanted) *link = warning;
    pthread_mutex_unlock(&common->warning_mutex);
    if (!wanted) free(warning);
}

const char *store_next_warning(cairn_store *store) {
    struct common *common = store->common;
    free(common->taken_warning);
    pthread_mutex_lock(&common->warning_mutex);
    struct warning *warning = common->taken_warning = common->warnings;
    if (warning != NULL) common->warnings = warning->next;
    pthread_mutex_unlock(&common->warning_mutex);
    return warning != NULL ? warning->text.message : NULL;
}

void store_drop_warnings(struct common *common) {
    free(common->taken_warning);
    while (common->warnings != NULL) {
        struct warning *next = common->warnings->next;
        free(common->warnings);
        common->warnings = next;
    }
}

void progress_add(struct progress *progress, uint64_t bytes) {
    cairn_store *store = progress->store;
    if (store->options.progress == NULL) return;
    pthread_mutex_lock(&store->common->progress_mutex);
    progress->done += bytes;
    store->options.progress(store->options.progress_context, progress->done, progress->total);
    pthread_mutex_unlock(&store->common->progress_mutex);
}
