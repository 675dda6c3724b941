/* A warning tells the caller that a call succeeded, but not as well as it might have. Warnings wait
 * in a queue, which any thread may add to, until the caller takes them. */
#ifndef CAIRN_HANDLE_WARNINGS_H
#define CAIRN_HANDLE_WARNINGS_H

#include <pthread.h>
#include <stdarg.h>

#include "base/error.h"

struct warnings {
    pthread_mutex_t mutex;
    struct warning *first;
    struct warning *taken;
};

void warnings_begin(struct warnings *warnings);
void warnings_end(struct warnings *warnings);

/* Queue a warning, unless an equal one is waiting, the queue is full or memory is short. */
void warnings_add(struct warnings *warnings, const char *format, va_list arguments)
    PRINTF_LIKE(2, 0);

/* The oldest warning, or NULL. It is valid until the next is taken. */
const char *warnings_take(struct warnings *warnings);

#endif
