#include "operations/background_save.h"

#include <stdlib.h>

#include "archive/archive.h"
#include "base/workers.h"
#include "save/save.h"

enum stage { STAGE_AGREE, STAGE_PREPARE, STAGE_WRITE, STAGE_COMMIT, STAGE_ARCHIVE, STAGE_DONE };

struct flight {
    cairn_store *store;
    struct save save;
    cairn_state state;
    enum stage stage; /* The next to run. */
    enum stage stop;  /* The first that the thread may not run. */
    cairn_status status;
    cairn_error error;
    bool saved;
    bool archives;

    pthread_t thread;
    bool running;
    pthread_mutex_t mutex;
    pthread_cond_t released;
    bool borrowing; /* The caller's tensors. */
};

static bool archive_is_due(const cairn_store *store) {
    uint64_t every = store->options.archive_every;
    return every > 0 && store->catalog.head % every == 0;
}

static void release(void *context) {
    struct flight *flight = context;
    pthread_mutex_lock(&flight->mutex);
    flight->borrowing = false;
    pthread_cond_broadcast(&flight->released);
    pthread_mutex_unlock(&flight->mutex);
}

static void advance(struct flight *flight, enum stage stop) {
    cairn_store *store = flight->store;
    for (; flight->stage < stop; flight->stage++) {
        if (flight->stage == STAGE_AGREE) {
            save_agree(&flight->save);
        } else if (flight->stage == STAGE_PREPARE) {
            save_prepare(&flight->save);
        } else if (flight->stage == STAGE_WRITE) {
            save_write(&flight->save);
            release(flight);
        } else if (flight->stage == STAGE_COMMIT) {
            flight->status = save_commit(&flight->save, &flight->error);
            flight->saved = flight->status == CAIRN_OK;
            flight->archives = flight->saved && archive_is_due(store);
        } else if (flight->archives) {
            flight->status = archive_saved(store, &flight->error);
        }
    }
}

static void *fly(void *context) {
    struct flight *flight = context;
    advance(flight, flight->stop);
    return NULL;
}

/* Only writing is local, so only that may run elsewhere if the group is tied to this thread. */
static void take_off(struct flight *flight) {
    flight->stop = flight->store->common->any_thread ? STAGE_DONE : STAGE_COMMIT;
    if (flight->stage >= flight->stop) return;
    flight->running = thread_start(&flight->thread, fly, flight);
    if (!flight->running) advance(flight, flight->stop);
}

static void flight_free(struct flight *flight) {
    flight->store->flight = NULL;
    state_clear(&flight->state);
    pthread_cond_destroy(&flight->released);
    pthread_mutex_destroy(&flight->mutex);
    free(flight);
}

static struct flight *flight_new(cairn_store *store) {
    struct flight *flight = store->flight = calloc(1, sizeof *flight);
    if (flight == NULL) return NULL;
    flight->store = store;
    pthread_mutex_init(&flight->mutex, NULL);
    pthread_cond_init(&flight->released, NULL);
    return flight;
}

/* Where it cannot run in the background, it runs now rather than leave the archive behind. */
static void take_off_to_archive(struct flight *flight) {
    if (!flight->store->common->any_thread) advance(flight, STAGE_DONE);
    take_off(flight);
}

/* With no memory for a flight there is none for a save, and the other ranks must hear so. */
static cairn_status board(cairn_store *store, cairn_status status, uint64_t iteration,
                          const cairn_state *state, const cairn_save_options *options,
                          cairn_error *error) {
    struct flight *flight = flight_new(store);
    if (flight == NULL) {
        struct save save;
        save_begin(&save, store, fail_memory(error), iteration, state, options, error);
        save_agree(&save);
        return keep_failure(CAIRN_NO_MEMORY, save_commit(&save, error));
    }
    save_begin(&flight->save, store, status, iteration, state, options, error);
    return CAIRN_OK;
}

cairn_status flight_save(cairn_store *store, cairn_status status, uint64_t iteration,
                         const cairn_state *state, const cairn_save_options *options,
                         cairn_error *error) {
    status = board(store, status, iteration, state, options, error);
    if (status != CAIRN_OK) return status;
    struct flight *flight = store->flight;
    advance(flight, STAGE_ARCHIVE);
    if (!flight->archives) return flight_land(store, false, error);
    take_off_to_archive(flight);
    return CAIRN_OK;
}

void flight_archive_head(cairn_store *store) {
    if (store->options.archive_every == 0) return;
    struct flight *flight = flight_new(store);
    if (flight == NULL) {
        cairn_error error;
        if (archive_saved(store, &error) != CAIRN_OK) store_warn(store, "%s", error.message);
        return;
    }
    flight->stage = STAGE_ARCHIVE;
    flight->saved = flight->archives = true;
    take_off_to_archive(flight);
}

cairn_status flight_save_async(cairn_store *store, cairn_status status, uint64_t iteration,
                               const cairn_state *state, const cairn_save_options *options,
                               cairn_error *error) {
    status = board(store, status, iteration, state, options, error);
    if (status != CAIRN_OK) return status;
    struct flight *flight = store->flight;
    struct save *save = &flight->save;
    if (save->status == CAIRN_OK) save->status = state_copy(&flight->state, state, &save->error);
    save->call = digest_number(save->call, options->lazy);
    save->state = &flight->state;
    save->snapshot = flight->borrowing = true;
    save->job.release = release;
    save->job.context = flight;

    advance(flight, options->lazy && store->common->any_thread ? STAGE_PREPARE : STAGE_WRITE);
    if (save->status != CAIRN_OK) return flight_land(store, false, error);
    take_off(flight);
    if (!options->lazy) flight_fence(store);
    return CAIRN_OK;
}

void flight_fence(cairn_store *store) {
    struct flight *flight = store->flight;
    if (flight == NULL) return;
    pthread_mutex_lock(&flight->mutex);
    while (flight->borrowing) pthread_cond_wait(&flight->released, &flight->mutex);
    pthread_mutex_unlock(&flight->mutex);
}

void flight_join(cairn_store *store) {
    struct flight *flight = store->flight;
    if (flight == NULL || !flight->running) return;
    pthread_join(flight->thread, NULL);
    flight->running = false;
}

cairn_status flight_land(cairn_store *store, bool asked, cairn_error *error) {
    struct flight *flight = store->flight;
    if (flight == NULL) return CAIRN_OK;
    flight_join(store);
    advance(flight, STAGE_DONE);
    cairn_status status = flight->status;
    if (status != CAIRN_OK && flight->saved && !asked) {
        store_warn(store, "%s", flight->error.message);
        status = CAIRN_OK;
    }
    if (status != CAIRN_OK) *error = flight->error;
    flight_free(flight);
    return status;
}
