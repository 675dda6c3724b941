/* A piece of work is a numbered list of items, which workers (threads) take in order. The threads
 * live only as long as the work, so that a fork never meets an idle pool. */
#ifndef CAIRN_BASE_WORKERS_H
#define CAIRN_BASE_WORKERS_H

#include <pthread.h>

#include "base/error.h"

enum { MAX_WORKERS = 64 };

struct work {
    size_t count;
    unsigned threads; /* How many workers may compute at once. */
    void *context;
    /* Called once for each item. Workers are numbered from 0, which is the caller's thread. */
    cairn_status (*run)(void *context, unsigned worker, size_t item, cairn_error *error);
    /* How many workers there may be, if more than `threads`. The additional ones start when others
     * wait for I/O, and keep several requests in flight: see work_begin_io(). */
    unsigned workers;
};

/* The number of workers with which `threads` CPUs keep a disk busy while they move `bytes`. */
unsigned work_io_workers(unsigned threads, uint64_t bytes);

/* Run the items until one fails, and return that failure. Fewer workers run if the system refuses
 * to start more threads. */
cairn_status work_run(const struct work *work, cairn_error *error);

/* Enclose a call that waits for I/O, so that another worker may compute meanwhile. They do nothing
 * on a thread that is not running an item. */
void work_begin_io(void);
void work_end_io(void);

/* Start a thread that takes none of the process's signals. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *context);

#endif
