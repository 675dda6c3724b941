#include "support/threads.h"

#include <stdlib.h>

#include "support/channel.h"
#include "support/scratch.h"

typedef struct rank_thread {
    pthread_t thread;
    test_rank me;
    void (*body)(test_rank *);
    test_network *network;
    test_channel *channel;
    cairn_group everyone;
    cairn_group job; /* Its context is NULL while the rank is in none. */
} rank_thread;

static void gather_over(const cairn_group *group, const void *mine, void *all, size_t length) {
    cairn_status status = group->all_gather(group->context, mine, all, length, 2 * TEST_TIMEOUT);
    if (status != CAIRN_OK) FAIL("another rank did not arrive: %s", cairn_status_name(status));
}

/* Rank 0 of `over` makes a channel for the current job, and all of them learn of it. */
static test_channel *share_channel(const rank_thread *self, const cairn_group *over) {
    test_channel *all[TEST_MAX_RANKS];
    test_channel *mine = NULL;
    if (self->me.rank == 0 && self->me.ranks > 0)
        mine = test_channel_new(self->network, self->me.ranks);
    gather_over(over, (const void *)&mine, (void *)all, sizeof(test_channel *));
    return all[0];
}

static void leave_job(rank_thread *self) {
    if (self->job.context) self->job.release(self->job.context);
    self->job.context = NULL;
}

static void regroup(test_rank *me) {
    rank_thread *self = me->link;
    CHECK_BETWEEN(me->ranks, 0, self->everyone.ranks);
    leave_job(self);
    test_channel *channel = share_channel(self, &self->everyone);
    if (me->rank < me->ranks) self->job = test_channel_group(channel, me->rank, false);
}

static void gather(test_rank *me, const void *mine, void *all, size_t length) {
    gather_over(&((rank_thread *)me->link)->job, mine, all, length);
}

cairn_group test_new_group(test_rank *me) {
    const rank_thread *self = me->link;
    return test_channel_group(share_channel(self, &self->job), me->rank, !me->one_thread);
}

static cairn_status open_store(test_rank *me, const char *path, const cairn_options *options) {
    if (me->ranks == 1 && !me->one_thread) return cairn_open(path, options, &me->store, &me->error);
    cairn_group group = test_new_group(me);
    return cairn_open_group(&group, path, options, &me->store, &me->error);
}

static const test_transport transport = {regroup, gather, open_store};

static void run_body(void *argument) {
    rank_thread *self = argument;
    test_rank_run(&self->me, self->body);
}

static void *run_thread(void *argument) {
    rank_thread *self = argument;
    test_outcome outcome;
    self->everyone = test_channel_group(self->channel, self->me.rank, false);
    test_catch(run_body, self, &outcome);
    if (outcome.result != TEST_PASSED) {
        test_network_stop(self->network, self->me.rank, &outcome);
        (void)cairn_close(self->me.store, NULL);
        test_state_free(&self->me.state);
        leave_job(self);
    }
    self->everyone.release(self->everyone.context);
    return NULL;
}

void test_run_ranks(int ranks, void (*body)(test_rank *), void *context) {
    test_network network;
    test_network_init(&network);
    test_channel *channel = test_channel_new(&network, ranks);
    rank_thread *threads = test_alloc((size_t)ranks * sizeof *threads);
    for (int rank = 0; rank < ranks; rank++) {
        rank_thread *self = &threads[rank];
        *self = (rank_thread){.body = body, .network = &network, .channel = channel};
        self->me = (test_rank){.rank = rank,
                               .ranks = ranks,
                               .context = context,
                               .transport = &transport,
                               .link = self};
        if (pthread_create(&self->thread, NULL, run_thread, self) != 0) abort();
    }
    for (int rank = 0; rank < ranks; rank++) pthread_join(threads[rank].thread, NULL);
    free(threads);
    test_network_destroy(&network);
    test_raise(&network.outcome);
}

int test_plan_enter(void **plan) {
    test_scratch_enter(((const test_plan *)*plan)->on_disk);
    return 0;
}

void test_plan_run(void **plan) {
    const test_plan *chosen = *plan;
    test_run_ranks(chosen->ranks, chosen->body, NULL);
}

int test_plan_leave(void **plan) {
    (void)plan;
    test_scratch_leave();
    return 0;
}
