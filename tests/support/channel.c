#include "support/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_MESSAGE ((size_t)1 << 30)
#define NANOSECONDS 1000000000L

typedef struct channel_end {
    test_channel *channel;
    int rank;
    pthread_t owner;
    bool any_thread;
    bool in_call;
    bool failed;
    uint64_t gathers;
    /* A rank can be one all-gather ahead of the slowest, so two are kept. */
    uint8_t gathered[2][TEST_MAX_GATHER];
    size_t gathered_length[2];
    const cairn_message *offers[TEST_MAX_RANKS]; /* By receiver, until it takes them. */
} channel_end;

struct test_channel {
    test_network *network;
    int ranks;
    int released;
    channel_end ends[TEST_MAX_RANKS];
};

void test_network_init(test_network *network) {
    pthread_condattr_t attributes;
    network->outcome.result = TEST_PASSED;
    CHECK(pthread_mutex_init(&network->lock, NULL) == 0 &&
          pthread_condattr_init(&attributes) == 0 &&
          pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) == 0 &&
          pthread_cond_init(&network->changed, &attributes) == 0);
}

void test_network_destroy(test_network *network) {
    pthread_cond_destroy(&network->changed);
    pthread_mutex_destroy(&network->lock);
}

static void stop_locked(test_network *network, int rank, test_result result, const char *message) {
    if (network->outcome.result != TEST_PASSED) return;
    network->outcome.result = result;
    (void)snprintf(network->outcome.message, sizeof network->outcome.message, "rank %d: %.2000s",
                   rank, message);
    pthread_cond_broadcast(&network->changed);
}

void test_network_stop(test_network *network, int rank, const test_outcome *outcome) {
    pthread_mutex_lock(&network->lock);
    stop_locked(network, rank, outcome->result, outcome->message);
    pthread_mutex_unlock(&network->lock);
}

static bool require(const channel_end *end, bool kept, const char *breach) {
    if (!kept) stop_locked(end->channel->network, end->rank, TEST_FAILED, breach);
    return kept;
}

static cairn_status connection(const channel_end *end) {
    return end->channel->network->outcome.result == TEST_PASSED ? CAIRN_OK : CAIRN_DISCONNECTED;
}

static struct timespec begin_call(channel_end *end, double timeout) {
    pthread_mutex_lock(&end->channel->network->lock);
    require(end, !end->failed, "a group was used after it had failed");
    require(end, !end->in_call, "a group was used by two threads at once");
    require(end, end->any_thread || pthread_equal(end->owner, pthread_self()),
            "a group without any_thread was used from another thread");
    end->in_call = true;

    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    int64_t nanoseconds = deadline.tv_nsec + (int64_t)((timeout < 1e6 ? timeout : 1e6) * 1e9);
    deadline.tv_sec += nanoseconds / NANOSECONDS;
    deadline.tv_nsec = nanoseconds % NANOSECONDS;
    return deadline;
}

/* With CAIRN_TEST_LAG=1 the odd ranks leave each call late, and with 0 the even ones. That exposes
 * a test which looks at files while another rank is still at work on them. */
static void lag(const channel_end *end) {
    const char *parity = getenv("CAIRN_TEST_LAG");
    if (parity != NULL && end->rank % 2 == *parity - '0')
        (void)nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS / 500}, NULL);
}

static cairn_status end_call(channel_end *end, cairn_status status) {
    end->in_call = false;
    end->failed = status != CAIRN_OK;
    pthread_mutex_unlock(&end->channel->network->lock);
    lag(end);
    return status;
}

static cairn_status await_change(const channel_end *end, const struct timespec *deadline) {
    test_network *network = end->channel->network;
    if (connection(end) == CAIRN_OK &&
        pthread_cond_timedwait(&network->changed, &network->lock, deadline) == ETIMEDOUT)
        return CAIRN_TIMEOUT;
    return connection(end);
}

static bool all_arrived(const channel_end *end) {
    for (int rank = 0; rank < end->channel->ranks; rank++) {
        if (end->channel->ends[rank].gathers < end->gathers) return false;
    }
    return true;
}

static cairn_status all_gather(void *context, const void *mine, void *all, size_t length,
                               double timeout) {
    channel_end *end = context;
    struct timespec deadline = begin_call(end, timeout);
    if (!require(end, length <= TEST_MAX_GATHER, "an all-gather was too long"))
        return end_call(end, CAIRN_DISCONNECTED);

    size_t slot = ++end->gathers % 2;
    if (length) memcpy(end->gathered[slot], mine, length);
    end->gathered_length[slot] = length;
    if (all_arrived(end)) pthread_cond_broadcast(&end->channel->network->changed);

    cairn_status status = connection(end);
    while (status == CAIRN_OK && !all_arrived(end)) status = await_change(end, &deadline);
    for (int rank = 0; status == CAIRN_OK && rank < end->channel->ranks; rank++) {
        const channel_end *peer = &end->channel->ends[rank];
        if (require(end, peer->gathered_length[slot] == length, "all-gather lengths differ") &&
            length)
            memcpy((char *)all + (size_t)rank * length, peer->gathered[slot], length);
        status = connection(end);
    }
    return end_call(end, status);
}

/* Index a list of messages by peer. */
static void post(const channel_end *end, const cairn_message *list, size_t count,
                 const cairn_message **by_peer) {
    for (size_t i = 0; i < count; i++) {
        int peer = list[i].peer;
        if (require(end, peer >= 0 && peer < end->channel->ranks && peer != end->rank,
                    "a message named a bad peer") &&
            require(end, !by_peer[peer], "a list named a peer twice") &&
            require(end, list[i].length >= 1 && list[i].length <= MAX_MESSAGE,
                    "a message had a bad length"))
            by_peer[peer] = &list[i];
    }
}

/* Take what has been offered. True once all is sent and received. */
static bool advance(const channel_end *end, const cairn_message **wanted) {
    bool done = true;
    for (int peer = 0; peer < end->channel->ranks; peer++) {
        const cairn_message **offer = &end->channel->ends[peer].offers[end->rank];
        if (wanted[peer] && *offer &&
            require(end, (*offer)->length == wanted[peer]->length, "message lengths differ")) {
            memcpy(wanted[peer]->data, (*offer)->data, (*offer)->length);
            *offer = wanted[peer] = NULL;
            pthread_cond_broadcast(&end->channel->network->changed);
        }
        done = done && !wanted[peer] && !end->offers[peer];
    }
    return done;
}

static cairn_status exchange(void *context, const cairn_message *sends, size_t send_count,
                             const cairn_message *receives, size_t receive_count, double timeout) {
    channel_end *end = context;
    const cairn_message *wanted[TEST_MAX_RANKS] = {0};
    struct timespec deadline = begin_call(end, timeout);
    post(end, sends, send_count, end->offers);
    post(end, receives, receive_count, wanted);
    if (send_count) pthread_cond_broadcast(&end->channel->network->changed);

    cairn_status status = connection(end);
    while (status == CAIRN_OK && !advance(end, wanted)) status = await_change(end, &deadline);
    for (int peer = 0; peer < TEST_MAX_RANKS; peer++) end->offers[peer] = NULL;
    return end_call(end, status);
}

static void release(void *context) {
    test_channel *channel = ((channel_end *)context)->channel;
    test_network *network = channel->network;
    pthread_mutex_lock(&network->lock);
    if (++channel->released == channel->ranks) free(channel);
    pthread_mutex_unlock(&network->lock);
}

test_channel *test_channel_new(test_network *network, int ranks) {
    CHECK_BETWEEN(ranks, 1, TEST_MAX_RANKS);
    test_channel *channel = test_alloc(sizeof *channel);
    channel->network = network;
    channel->ranks = ranks;
    for (int rank = 0; rank < ranks; rank++)
        channel->ends[rank] = (channel_end){.channel = channel, .rank = rank};
    return channel;
}

cairn_group test_channel_group(test_channel *channel, int rank, bool any_thread) {
    channel_end *end = &channel->ends[rank];
    end->owner = pthread_self();
    end->any_thread = any_thread;
    return (cairn_group){.size = sizeof(cairn_group),
                         .context = end,
                         .rank = rank,
                         .ranks = channel->ranks,
                         .all_gather = all_gather,
                         .exchange = exchange,
                         .release = release,
                         .any_thread = any_thread};
}
