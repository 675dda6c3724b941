#include "archive/mailbox.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/workers.h"

/* Seconds between a thread's looks at what others are doing, and between its attempts after a
 * failure. Each doubles up to its limit. */
static const double first_poll = 0.002;
static const double longest_poll = 1;
static const double first_retry = 0.25;
static const double longest_retry = 30;

struct mailbox *mailbox_new(const char *address, const char *home, int rank, double timeout,
                            bool is_copy) {
    struct mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (mailbox == NULL) return NULL;
    *mailbox = (struct mailbox){.rank = rank,
                                .timeout = timeout,
                                .is_copy = is_copy,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .users = 1};
    mailbox->address = arena_string(&mailbox->arena, address);
    mailbox->home = arena_string(&mailbox->arena, home);
    if (!mailbox->arena.failed) return mailbox;
    mailbox_close(mailbox, 0);
    return NULL;
}

void mailbox_lock(struct mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->mutex);
}

void mailbox_unlock(struct mailbox *mailbox) {
    pthread_cond_broadcast(&mailbox->changed);
    pthread_mutex_unlock(&mailbox->mutex);
}

static void release(struct mailbox *mailbox) {
    mailbox_lock(mailbox);
    bool is_last = --mailbox->users == 0;
    mailbox_unlock(mailbox);
    if (!is_last) return;
    for (size_t i = 0; i < buffer_count(&mailbox->sources, struct volume *); i++) {
        volume_close(buffer_items(&mailbox->sources, struct volume *)[i]);
    }
    buffer_free(&mailbox->sources);
    buffer_free(&mailbox->queue);
    buffer_free(&mailbox->incoming);
    catalog_clear(&mailbox->outgoing);
    arena_free(&mailbox->arena);
    pthread_cond_destroy(&mailbox->changed);
    pthread_mutex_destroy(&mailbox->mutex);
    free(mailbox);
}

/* On the real-time clock, which the timed waits of pthreads use. A jump in it only moves a poll. */
static struct timespec time_after(double seconds) {
    struct timespec time;
    (void)clock_gettime(CLOCK_REALTIME, &time);
    double sum = (double)time.tv_nsec * 1e-9 + seconds;
    return (struct timespec){time.tv_sec + (time_t)sum, (long)((sum - floor(sum)) * 1e9)};
}

/* With the lock held. A negative delay means for ever. */
static void wait_until_woken(struct archive_thread *self, double delay) {
    struct mailbox *mailbox = self->mailbox;
    struct timespec deadline = time_after(fmax(delay, 0));
    for (int code = 0; code == 0 && !self->is_woken && !mailbox->is_closed;) {
        code = delay < 0 ? pthread_cond_wait(&mailbox->changed, &mailbox->mutex)
                         : pthread_cond_timedwait(&mailbox->changed, &mailbox->mutex, &deadline);
    }
}

static double next_delay(double delay, cairn_status status, enum step_outcome outcome) {
    if (status != CAIRN_OK) return fmin(fmax(2 * delay, first_retry), longest_retry);
    if (outcome == STEP_WAITING) return fmin(fmax(2 * delay, first_poll), longest_poll);
    return outcome == STEP_AGAIN ? 0 : -1;
}

static cairn_status take_step(struct archive_thread *self, void **state, enum step_outcome *outcome,
                              cairn_error *error) {
    cairn_status status =
        *state == NULL ? self->type->begin(self->mailbox, state, error) : CAIRN_OK;
    if (status == CAIRN_OK) return self->type->step(*state, outcome, error);
    self->type->free(*state);
    *state = NULL;
    return status;
}

static void *run_thread(void *context) {
    struct archive_thread *self = context;
    struct mailbox *mailbox = self->mailbox;
    void *state = NULL;
    double delay = 0;
    mailbox_lock(mailbox);
    while (!mailbox->is_closed) {
        if (self->is_woken) delay = 0;
        self->is_woken = false;
        mailbox_unlock(mailbox);
        cairn_error error = {0};
        enum step_outcome outcome = STEP_IDLE;
        cairn_status status = take_step(self, &state, &outcome, &error);
        mailbox_lock(mailbox);
        /* Whoever woke it meanwhile asked about a new attempt, not this one. */
        self->failure = status != CAIRN_OK && !self->is_woken ? error : (cairn_error){0};
        pthread_cond_broadcast(&mailbox->changed);
        delay = next_delay(delay, status, outcome);
        wait_until_woken(self, delay);
    }
    mailbox_unlock(mailbox);
    self->type->free(state);
    release(mailbox);
    return NULL;
}

void mailbox_wake(struct mailbox *mailbox, int thread, const struct thread_type *type) {
    struct archive_thread *self = &mailbox->threads[thread];
    mailbox_lock(mailbox);
    self->is_woken = true;
    error_clear(&self->failure);
    if (type != NULL && !self->is_started) {
        self->mailbox = mailbox;
        self->type = type;
        self->is_started = thread_start(&self->thread, run_thread, self);
        mailbox->users += self->is_started;
        if (!self->is_started)
            error_set(&self->failure, CAIRN_NO_MEMORY, "out of memory for a thread");
    }
    mailbox_unlock(mailbox);
}

void mailbox_close(struct mailbox *mailbox, double patience) {
    if (mailbox == NULL) return;
    struct timespec deadline = time_after(patience);
    mailbox_lock(mailbox);
    mailbox->is_closed = true;
    pthread_cond_broadcast(&mailbox->changed);
    for (int code = 0; code == 0 && mailbox->users > 1;) {
        code = pthread_cond_timedwait(&mailbox->changed, &mailbox->mutex, &deadline);
    }
    bool have_ended = mailbox->users == 1;
    mailbox_unlock(mailbox);
    for (int i = 0; i < ARCHIVE_THREADS; i++) {
        const struct archive_thread *thread = &mailbox->threads[i];
        if (thread->is_started)
            (void)(have_ended ? pthread_join(thread->thread, NULL)
                              : pthread_detach(thread->thread));
    }
    release(mailbox);
}

void mailbox_sleep(struct mailbox *mailbox, double seconds) {
    struct timespec deadline = time_after(seconds);
    pthread_mutex_lock(&mailbox->mutex);
    (void)pthread_cond_timedwait(&mailbox->changed, &mailbox->mutex, &deadline);
    pthread_mutex_unlock(&mailbox->mutex);
}

cairn_status mailbox_copy_queue(struct mailbox *mailbox, struct buffer *copy, cairn_error *error) {
    buffer_free(copy);
    pthread_mutex_lock(&mailbox->mutex);
    put_bytes(copy, mailbox->queue.data, mailbox->queue.size);
    pthread_mutex_unlock(&mailbox->mutex);
    return buffer_status(copy, error);
}

/* Only the rank's own thread uses the list, so it needs no lock. */
cairn_status mailbox_source(struct mailbox *mailbox, const struct volume *volume,
                            const struct volume **source, cairn_error *error) {
    for (size_t i = 0; i < buffer_count(&mailbox->sources, struct volume *); i++) {
        *source = buffer_items(&mailbox->sources, struct volume *)[i];
        if (strcmp(volume_address(*source), volume_address(volume)) == 0) return CAIRN_OK;
    }
    struct volume *opened = NULL;
    cairn_status status = volume_open(volume_address(volume), &opened, error);
    if (status == CAIRN_OK) put_bytes(&mailbox->sources, &opened, sizeof(struct volume *));
    if (status == CAIRN_OK) status = buffer_status(&mailbox->sources, error);
    mailbox->sources.failed = false;
    if (status != CAIRN_OK) volume_close(opened);
    *source = opened;
    return status;
}
