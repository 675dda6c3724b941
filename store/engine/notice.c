/* What the engine tells its caller apart from a status: warnings and progress. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/store.h"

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

    struct session *session = store->session;
    pthread_mutex_lock(&session->warning_mutex);
    struct warning **link = &session->warnings;
    size_t count = 0;
    for (; *link != NULL; link = &(*link)->next, count++) {
        if (strcmp((*link)->text.message, warning->text.message) == 0) break;
    }
    bool wanted = *link == NULL && count < MOST_WARNINGS;
    if (wanted) *link = warning;
    pthread_mutex_unlock(&session->warning_mutex);
    if (!wanted) free(warning);
}

const char *store_next_warning(cairn_store *store) {
    struct session *session = store->session;
    free(session->taken_warning);
    pthread_mutex_lock(&session->warning_mutex);
    struct warning *warning = session->taken_warning = session->warnings;
    if (warning != NULL) session->warnings = warning->next;
    pthread_mutex_unlock(&session->warning_mutex);
    return warning != NULL ? warning->text.message : NULL;
}

void store_drop_warnings(struct session *session) {
    free(session->taken_warning);
    while (session->warnings != NULL) {
        struct warning *next = session->warnings->next;
        free(session->warnings);
        session->warnings = next;
    }
}

void progress_add(struct progress *progress, uint64_t bytes) {
    cairn_store *store = progress->store;
    if (store->options.progress == NULL) return;
    pthread_mutex_lock(&store->session->progress_mutex);
    progress->done += bytes;
    store->options.progress(store->options.progress_context, progress->done, progress->total);
    pthread_mutex_unlock(&store->session->progress_mutex);
}
