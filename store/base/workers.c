#include "base/workers.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/numbers.h"

struct pool {
    const struct work *work;
    sem_t free_cpus;
    atomic_uint next_worker;
    atomic_size_t next_item;
    atomic_bool failed;
    cairn_status status; /* This and `error` are set by the first worker that fails. */
    cairn_error *error;
};

static _Thread_local struct pool *current_pool;

unsigned work_io_workers(unsigned threads, uint64_t bytes) {
    enum { REQUESTS_IN_FLIGHT = 4, WORTH_MORE_THREADS = 8 << 20 };
    if (bytes < WORTH_MORE_THREADS) return threads;
    return (unsigned)min_u64(threads + max_u64(threads, REQUESTS_IN_FLIGHT), MAX_WORKERS);
}

void work_begin_io(void) {
    if (current_pool != NULL) (void)sem_post(&current_pool->free_cpus);
}

void work_end_io(void) {
    /* Only a signal makes the wait fail. */
    while (current_pool != NULL && sem_wait(&current_pool->free_cpus) != 0) continue;
}

static void run_items(struct pool *pool, unsigned worker) {
    const struct work *work = pool->work;
    struct pool *outer = current_pool;
    current_pool = pool;
    work_end_io();
    for (size_t item = 0; !pool->failed && (item = pool->next_item++) < work->count;) {
        cairn_error error;
        cairn_status status = work->run(work->context, worker, item, &error);
        if (status == CAIRN_OK || atomic_exchange(&pool->failed, true)) continue;
        pool->status = status;
        *pool->error = error;
    }
    work_begin_io();
    current_pool = outer;
}

static void *run_worker(void *context) {
    struct pool *pool = context;
    run_items(pool, pool->next_worker++);
    return NULL;
}

cairn_status work_run(const struct work *work, cairn_error *error) {
    struct pool pool = {.work = work, .next_worker = 1, .error = error};
    (void)sem_init(&pool.free_cpus, 0, (unsigned)max_u64(work->threads, 1));
    size_t wanted = max_u64(work->threads, work->workers);
    wanted = min_u64(min_u64(wanted, work->count), MAX_WORKERS);
    pthread_t threads[MAX_WORKERS];
    size_t started = 0;
    while (started + 1 < wanted && thread_start(&threads[started], run_worker, &pool)) started++;
    run_items(&pool, 0);
    while (started > 0) pthread_join(threads[--started], NULL);
    (void)sem_destroy(&pool.free_cpus);
    return pool.status;
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *context) {
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    /* A fault in the caller's buffer should still reach the caller's crash handler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = pthread_create(thread, NULL, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}
