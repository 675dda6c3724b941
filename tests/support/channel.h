/* A cairn_group between threads. It gives the least that the interface promises (a send waits for
 * its receive), and fails the test when the library breaks its own side of the contract. */
#ifndef TESTS_SUPPORT_CHANNEL_H
#define TESTS_SUPPORT_CHANNEL_H

#include <cairn.h>
#include <pthread.h>

#include "support/check.h"

#define TEST_MAX_RANKS 12
#define TEST_MAX_GATHER 64

/* What the channels of one test share. The first failure disconnects them all. */
typedef struct test_network {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    test_outcome outcome;
} test_network;

typedef struct test_channel test_channel;

void test_network_init(test_network *network);
void test_network_destroy(test_network *network);

/* Record a rank's failure or skip, if it is the first. */
void test_network_stop(test_network *network, int rank, const test_outcome *outcome);

/* Freed when all its ranks have released their groups. */
test_channel *test_channel_new(test_network *network, int ranks);

/* One rank's end. Unless `any_thread` is set, only the calling thread may use it. */
cairn_group test_channel_group(test_channel *channel, int rank, bool any_thread);

#endif
