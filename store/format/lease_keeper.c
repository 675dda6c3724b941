#include "format/lease_keeper.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/workers.h"

struct kept_lease {
    struct kept_lease *next;
    struct volume *volume;
    struct lease lease;
};

struct lease_keeper {
    pthread_mutex_t mutex;
    pthread_cond_t closing;
    pthread_t thread;
    bool has_thread;
    bool is_closed;
    struct kept_lease *leases;
};

struct lease_keeper *lease_keeper_new(void) {
    struct lease_keeper *keeper = calloc(1, sizeof *keeper);
    if (keeper == NULL) return NULL;
    pthread_mutex_init(&keeper->mutex, NULL);
    pthread_cond_init(&keeper->closing, NULL);
    return keeper;
}

/* The time is a part of the name, so the new file comes before the old one goes. */
static void renew(struct kept_lease *kept) {
    struct lease renewed = kept->lease;
    cairn_error ignored;
    renewed.renewed = (uint64_t)seconds_since_1970();
    if (renewed.renewed == kept->lease.renewed ||
        lease_write(kept->volume, &renewed, &ignored) != CAIRN_OK) {
        return;
    }
    lease_remove(kept->volume, &kept->lease);
    kept->lease = renewed;
}

static void *keep_renewing(void *context) {
    struct lease_keeper *keeper = context;
    pthread_mutex_lock(&keeper->mutex);
    while (!keeper->is_closed) {
        struct timespec due = {.tv_sec = (time_t)seconds_since_1970() + LEASE_RENEWAL_SECONDS};
        if (pthread_cond_timedwait(&keeper->closing, &keeper->mutex, &due) != ETIMEDOUT) continue;
        for (struct kept_lease *kept = keeper->leases; kept != NULL; kept = kept->next) renew(kept);
    }
    pthread_mutex_unlock(&keeper->mutex);
    return NULL;
}

static bool has_lease(const struct lease_keeper *keeper, const struct volume *volume,
                      const struct lease *lease) {
    for (const struct kept_lease *kept = keeper->leases; kept != NULL; kept = kept->next) {
        if (kept->volume == volume && kept->lease.kind == lease->kind &&
            kept->lease.id == lease->id)
            return true;
    }
    return false;
}

bool lease_keeper_take(struct lease_keeper *keeper, struct volume *volume,
                       const struct lease *lease) {
    pthread_mutex_lock(&keeper->mutex);
    struct kept_lease *kept = has_lease(keeper, volume, lease) ? NULL : malloc(sizeof *kept);
    if (kept != NULL) {
        cairn_error ignored;
        *kept = (struct kept_lease){keeper->leases, volume, *lease};
        keeper->leases = kept;
        (void)lease_write(volume, lease, &ignored);
        if (!keeper->has_thread)
            keeper->has_thread = thread_start(&keeper->thread, keep_renewing, keeper);
    }
    pthread_mutex_unlock(&keeper->mutex);
    return kept != NULL;
}

void lease_keeper_give_up(struct lease_keeper *keeper, uint64_t id) {
    pthread_mutex_lock(&keeper->mutex);
    for (struct kept_lease **link = &keeper->leases; *link != NULL;) {
        struct kept_lease *kept = *link;
        if (kept->lease.id != id) {
            link = &kept->next;
            continue;
        }
        *link = kept->next;
        lease_remove(kept->volume, &kept->lease);
        free(kept);
    }
    pthread_mutex_unlock(&keeper->mutex);
}

void lease_keeper_free(struct lease_keeper *keeper) {
    if (keeper == NULL) return;
    pthread_mutex_lock(&keeper->mutex);
    keeper->is_closed = true;
    pthread_cond_signal(&keeper->closing);
    pthread_mutex_unlock(&keeper->mutex);
    if (keeper->has_thread) pthread_join(keeper->thread, NULL);
    while (keeper->leases != NULL) lease_keeper_give_up(keeper, keeper->leases->lease.id);
    pthread_cond_destroy(&keeper->closing);
    pthread_mutex_destroy(&keeper->mutex);
    free(keeper);
}
