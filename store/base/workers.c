#include "base/workers.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/numbers.h"

struct pool {
    const struct work *work;
    sem_t free_cpus;
    pthread_mutex_t mutex; /* For `threads` and `started`. */
    pthread_t threads[MAX_WORKERS];
    size_t started;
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

static void *run_worker(void *context);

/* Start one more thread, unless there are `most` workers already. */
static bool add_worker(struct pool *pool, size_t most) {
    pthread_mutex_lock(&pool->mutex);
    bool added = pool->started + 1 < min_u64(min_u64(most, pool->work->count), MAX_WORKERS) &&
                 thread_start(&pool->threads[pool->started], run_worker, pool);
    pool->started += added;
    pthread_mutex_unlock(&pool->mutex);
    return added;
}

void work_begin_io(void) {
    struct pool *pool = current_pool;
    if (pool == NULL) return;
    (void)sem_post(&pool->free_cpus);
    if (pool->next_item < pool->work->count) (void)add_worker(pool, pool->work->workers);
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
    (void)sem_post(&pool->free_cpus);
    current_pool = outer;
}

static void *run_worker(void *context) {
    struct pool *pool = context;
    run_items(pool, pool->next_worker++);
    return NULL;
}

/* A worker can start another only before it ends, so joining them in order misses none. */
static void join_workers(struct pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    for (size_t i = 0; i < pool->started; i++) {
        pthread_mutex_unlock(&pool->mutex);
        pthread_join(pool->threads[i], NULL);
        pthread_mutex_lock(&pool->mutex);
    }
    pthread_mutex_unlock(&pool->mutex);
}

cairn_status work_run(const struct work *work, cairn_error *error) {
    struct pool pool = {
        .work = work, .mutex = PTHREAD_MUTEX_INITIALIZER, .next_worker = 1, .error = error};
    (void)sem_init(&pool.free_cpus, 0, (unsigned)max_u64(work->threads, 1));
    while (add_worker(&pool, work->threads)) continue;
    run_items(&pool, 0);
    join_workers(&pool);
    (void)sem_destroy(&pool.free_cpus);
    pthread_mutex_destroy(&pool.mutex);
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
