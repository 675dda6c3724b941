#include "base/workers.h"

#include <signal.h>
#include <stdlib.h>

#include "base/numbers.h"

struct crew {
    const struct work *work;
    pthread_mutex_t mutex;
    pthread_cond_t item_ready; /* For the caller. */
    pthread_cond_t room;       /* For the others. */
    unsigned workers;
    size_t started;
    size_t finished;
    bool *ready; /* By item, modulo the window. */
    cairn_status status;
    cairn_error *error;
};

/* Every function down to help() is called, and returns, with the mutex held. */

static bool can_start(const struct crew *crew) {
    const struct work *work = crew->work;
    return crew->started < work->count &&
           (work->finish == NULL || crew->started - crew->finished < work->window);
}

static void record(struct crew *crew, cairn_status status, const cairn_error *error) {
    if (status == CAIRN_OK || crew->status != CAIRN_OK) return;
    crew->status = status;
    *crew->error = *error;
    pthread_cond_broadcast(&crew->room);
}

static void run_next(struct crew *crew, unsigned worker) {
    const struct work *work = crew->work;
    size_t item = crew->started++;
    cairn_error error;
    pthread_mutex_unlock(&crew->mutex);
    cairn_status status = work->run(work->context, worker, item, &error);
    pthread_mutex_lock(&crew->mutex);
    record(crew, status, &error);
    if (crew->ready != NULL) crew->ready[item % work->window] = true;
    pthread_cond_signal(&crew->item_ready);
}

static void finish_next(struct crew *crew) {
    const struct work *work = crew->work;
    size_t item = crew->finished;
    cairn_error error;
    pthread_mutex_unlock(&crew->mutex);
    cairn_status status = work->finish(work->context, item, &error);
    pthread_mutex_lock(&crew->mutex);
    record(crew, status, &error);
    crew->ready[item % work->window] = false;
    crew->finished++;
    pthread_cond_broadcast(&crew->room);
}

/* Finishing comes first, since only the caller can do it. */
static void lead(struct crew *crew) {
    const struct work *work = crew->work;
    while (crew->status == CAIRN_OK) {
        if (crew->ready != NULL && crew->ready[crew->finished % work->window]) {
            finish_next(crew);
        } else if (can_start(crew)) {
            run_next(crew, 0);
        } else if (crew->ready != NULL && crew->finished < work->count) {
            pthread_cond_wait(&crew->item_ready, &crew->mutex);
        } else {
            break;
        }
    }
}

static void *help(void *context) {
    struct crew *crew = context;
    pthread_mutex_lock(&crew->mutex);
    unsigned worker = crew->workers++;
    while (crew->status == CAIRN_OK && crew->started < crew->work->count) {
        if (can_start(crew)) {
            run_next(crew, worker);
        } else {
            pthread_cond_wait(&crew->room, &crew->mutex);
        }
    }
    pthread_mutex_unlock(&crew->mutex);
    return NULL;
}

cairn_status work_run(const struct work *work, cairn_error *error) {
    struct crew crew = {.work = work,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .item_ready = PTHREAD_COND_INITIALIZER,
                        .room = PTHREAD_COND_INITIALIZER,
                        .workers = 1,
                        .error = error};
    if (work->finish != NULL) {
        crew.ready = calloc(work->window, sizeof *crew.ready);
        if (crew.ready == NULL) return fail_memory(error);
    }
    pthread_t helpers[MAX_WORKERS];
    size_t wanted = min_u64(min_u64(work->threads, work->count), MAX_WORKERS);
    size_t count = 0;
    while (count + 1 < wanted && thread_start(&helpers[count], help, &crew)) count++;

    pthread_mutex_lock(&crew.mutex);
    lead(&crew);
    pthread_mutex_unlock(&crew.mutex);

    while (count > 0) pthread_join(helpers[--count], NULL);
    pthread_cond_destroy(&crew.room);
    pthread_cond_destroy(&crew.item_ready);
    pthread_mutex_destroy(&crew.mutex);
    free(crew.ready);
    return crew.status;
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
