#include "operations/background_save.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/digest.h"
#include "base/workers.h"

enum stage { STAGE_AGREE, STAGE_PREPARE, STAGE_WRITE, STAGE_COMMIT, STAGE_RELAY, STAGE_DONE };

struct background_save {
    cairn_store *store;
    struct save save;
    cairn_state state;
    enum stage stage; /* The next to run. */
    enum stage stop;  /* The first that the thread may not run. */
    cairn_status status;
    cairn_error error;

    pthread_t thread;
    bool running;
    atomic_bool has_ended; /* The thread has nothing more to do. */
    pthread_mutex_t mutex;
    pthread_cond_t released;
    bool borrowing; /* The save still reads the caller's tensors. */
};

static void release(void *context) {
    struct background_save *background = context;
    pthread_mutex_lock(&background->mutex);
    background->borrowing = false;
    pthread_cond_broadcast(&background->released);
    pthread_mutex_unlock(&background->mutex);
}

static void advance(struct background_save *background, enum stage stop) {
    cairn_store *store = background->store;
    for (; background->stage < stop; background->stage++) {
        if (background->stage == STAGE_AGREE) {
            save_agree(&background->save);
        } else if (background->stage == STAGE_PREPARE) {
            save_prepare(&background->save);
        } else if (background->stage == STAGE_WRITE) {
            save_write(&background->save);
            release(background);
        } else if (background->stage == STAGE_COMMIT) {
            background->status = save_commit(&background->save, &background->error);
        } else if (background->status == CAIRN_OK && archive_needs_relay(store->archive)) {
            cairn_error ignored; /* Only a broken group fails it, and that fails the next call. */
            (void)archive_relay(store->archive, &ignored);
        }
    }
}

static void *run(void *context) {
    struct background_save *background = context;
    advance(background, background->stop);
    background->has_ended = true;
    return NULL;
}

/* Only writing is local, so only that may run elsewhere if the group is tied to this thread. */
static void start_thread(struct background_save *background) {
    background->stop =
        handle_allows_any_thread(background->store->handle) ? STAGE_DONE : STAGE_COMMIT;
    if (background->stage >= background->stop) return;
    background->running = thread_start(&background->thread, run, background);
    if (!background->running) advance(background, background->stop);
}

static void background_save_free(struct background_save *background) {
    background->store->background = NULL;
    state_clear(&background->state);
    pthread_cond_destroy(&background->released);
    pthread_mutex_destroy(&background->mutex);
    free(background);
}

static struct background_save *background_save_new(cairn_store *store) {
    struct background_save *background = store->background = calloc(1, sizeof *background);
    if (background == NULL) return NULL;
    background->store = store;
    pthread_mutex_init(&background->mutex, NULL);
    pthread_cond_init(&background->released, NULL);
    return background;
}

/* A rank that runs out of memory here must still take part in the save's first vote. */
static cairn_status begin(cairn_store *store, cairn_status status, uint64_t iteration,
                          const cairn_state *state, const cairn_save_options *options,
                          cairn_error *error) {
    struct background_save *background = background_save_new(store);
    if (background == NULL) {
        struct save save;
        save_begin(&save, store->saver, fail_memory(error), iteration, state, options, error);
        save_agree(&save);
        return keep_failure(CAIRN_NO_MEMORY, save_commit(&save, error));
    }
    save_begin(&background->save, store->saver, status, iteration, state, options, error);
    return CAIRN_OK;
}

cairn_status save_and_wait(cairn_store *store, cairn_status status, uint64_t iteration,
                           const cairn_state *state, const cairn_save_options *options,
                           cairn_error *error) {
    status = begin(store, status, iteration, state, options, error);
    if (status != CAIRN_OK) return status;
    struct background_save *background = store->background;
    advance(background, STAGE_RELAY);
    bool relays = background->status == CAIRN_OK && archive_needs_relay(store->archive);
    if (!relays || !handle_allows_any_thread(store->handle))
        return background_save_finish(store, error);
    start_thread(background);
    return CAIRN_OK;
}

cairn_status background_save_start(cairn_store *store, cairn_status status, uint64_t iteration,
                                   const cairn_state *state, const cairn_save_options *options,
                                   cairn_error *error) {
    status = begin(store, status, iteration, state, options, error);
    if (status != CAIRN_OK) return status;
    struct background_save *background = store->background;
    struct save *save = &background->save;
    if (save->status == CAIRN_OK)
        save->status = state_copy(&background->state, state, &save->error);
    save->call = digest_number(save->call, options->lazy);
    save->state = &background->state;
    save->snapshot = background->borrowing = true;
    save->jobs[OWN_SLOT].release = release;
    save->jobs[OWN_SLOT].context = background;

    advance(background,
            options->lazy && handle_allows_any_thread(store->handle) ? STAGE_PREPARE : STAGE_WRITE);
    if (save->status != CAIRN_OK) return background_save_finish(store, error);
    start_thread(background);
    if (!options->lazy) background_save_fence(store);
    return CAIRN_OK;
}

void background_save_fence(cairn_store *store) {
    struct background_save *background = store->background;
    if (background == NULL) return;
    pthread_mutex_lock(&background->mutex);
    while (background->borrowing) pthread_cond_wait(&background->released, &background->mutex);
    pthread_mutex_unlock(&background->mutex);
}

bool background_save_is_idle(const cairn_store *store) {
    const struct background_save *background = store->background;
    return background == NULL || !background->running || background->has_ended;
}

void background_save_join(cairn_store *store) {
    struct background_save *background = store->background;
    if (background == NULL || !background->running) return;
    pthread_join(background->thread, NULL);
    background->running = false;
}

cairn_status background_save_finish(cairn_store *store, cairn_error *error) {
    struct background_save *background = store->background;
    if (background == NULL) return CAIRN_OK;
    background_save_join(store);
    advance(background, STAGE_DONE);
    cairn_status status = background->status;
    if (status != CAIRN_OK) *error = background->error;
    background_save_free(background);
    return status;
}
