/* Work spread over threads that live only as long as the work, so that none is there to be lost
 * in a fork. */
#ifndef CAIRN_BASE_WORKERS_H
#define CAIRN_BASE_WORKERS_H

#include <pthread.h>

#include "base/error.h"

enum { MAX_WORKERS = 64 };

struct work {
    size_t count;
    unsigned threads; /* At most; the caller's is worker 0. Fewer run if no more can start. */
    void *context;
    /* Called once for each item, on any worker. */
    cairn_status (*run)(void *context, unsigned worker, size_t item, cairn_error *error);
    /* Optional. Called after `run`, in order of items, on the caller's thread. */
    cairn_status (*finish)(void *context, size_t item, cairn_error *error);
    /* With `finish`: item i does not start before item i - window has finished. */
    size_t window;
};

/* Stops at the first failure, and returns it. */
cairn_status work_run(const struct work *work, cairn_error *error);

/* Start a thread that takes none of the process's signals. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *context);

#endif
