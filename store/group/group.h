/* Collective calls that agree on errors, built on the caller's cairn_group.
 *
 * Each takes the status of what this rank did before it. If any rank's is a failure, the call
 * does nothing else and gives all ranks that failure. So a rank that fails alone never skips a
 * call: it carries its status into the next one. */
#ifndef CAIRN_GROUP_GROUP_H
#define CAIRN_GROUP_GROUP_H

#include "base/bytes.h"

enum { BALLOT_BYTES = 64, MOST_ANSWER_BYTES = BALLOT_BYTES - 1 };

/* For cairn_error.rank: one rank found the failure, but it is the whole job's. */
enum { NO_RANK_TO_BLAME = -2 };

struct group {
    cairn_group table;
    int rank;
    int size;
    double timeout;
    const char *host;
    uint8_t *ballots;   /* Allocated once, so that a vote needs no memory. */
    cairn_error broken; /* Once communication has failed, every call fails with this. */
    uint64_t bytes_sent;
    uint64_t bytes_received;
};

/* The table of a process on its own, whose functions are never called. */
cairn_group group_alone(void);

/* Local. The group is to be ended whatever the status. */
cairn_status group_begin(struct group *group, const cairn_group *table, double timeout,
                         const char *host, cairn_error *error);
void group_end(struct group *group);

static inline bool group_is_broken(const struct group *group) {
    return group->broken.status != CAIRN_OK;
}

/* A vote in which every rank also gives an answer. The answers last until the next call. */
cairn_status group_all_gather(struct group *group, cairn_status status, const void *answer,
                              size_t size, cairn_error *error);
struct reader group_answer(const struct group *group, int rank);

/* The same, written so that analysers see that a failure cannot come back as success. */
static inline cairn_status keep_failure(cairn_status mine, cairn_status agreed) {
    return agreed != CAIRN_OK ? agreed : mine;
}

static inline cairn_status group_vote(struct group *group, cairn_status status,
                                      cairn_error *error) {
    return keep_failure(status, group_all_gather(group, status, NULL, 0, error));
}

/* A vote that also adds up a number. */
cairn_status group_sum(struct group *group, cairn_status status, uint64_t *number,
                       cairn_error *error);

/* A vote that also checks that all ranks give the same digest of `what`. */
cairn_status group_check_same(struct group *group, cairn_status status, struct hash digest,
                              const char *what, cairn_error *error);

/* Replace every rank's bytes with the root's. */
cairn_status group_broadcast(struct group *group, cairn_status status, int root,
                             struct buffer *bytes, cairn_error *error);

/* What each rank gave. Zero is empty; free it whatever the status. */
struct gathered {
    struct buffer bytes;
    struct reader *of; /* By rank. */
};

void gathered_free(struct gathered *parts);

enum audience { TO_RANK_0, TO_ALL };
cairn_status group_gather(struct group *group, cairn_status status, const struct buffer *mine,
                          enum audience audience, struct gathered *parts, cairn_error *error);

/* Combine bytes of one size from all ranks, in a fixed order, and give all the result. */
typedef void (*combine_function)(void *context, uint8_t *total, const uint8_t *part, size_t size);
cairn_status group_reduce(struct group *group, cairn_status status, struct buffer *bytes,
                          combine_function combine, void *context, cairn_error *error);

/* Send outgoing[r] to each other rank r, and receive what each has for this one. */
cairn_status group_all_to_all(struct group *group, cairn_status status,
                              const struct buffer *outgoing, struct gathered *incoming,
                              cairn_error *error);

/* Streams between pairs of ranks, one block at a time. In turn d each rank sends to the rank d
 * after it, beginning with itself. Both ends must agree on the blocks' sizes. The functions cannot
 * fail: they note a failure for the next vote and carry on, so that no peer is left waiting. */
struct relay {
    void *context;
    uint8_t *outgoing;
    uint8_t *incoming;
    /* These two give the size of the next block, or 0 if there is none for or from that peer. */
    size_t (*fill)(void *context, int peer, uint8_t *block);
    size_t (*expect)(void *context, int peer);
    void (*drain)(void *context, const uint8_t *block, size_t size);
};

cairn_status group_relay(struct group *group, const struct relay *relay, cairn_error *error);

/* The turn in which `from` sends to `to`. */
static inline int relay_turn(const struct group *group, int from, int to) {
    return (to - from + group->size) % group->size;
}

/* For the files of this folder: bare transfers, whose failure breaks the group. */
cairn_status group_exchange(struct group *group, const cairn_message *sends, size_t send_count,
                            const cairn_message *receives, size_t receive_count,
                            cairn_error *error);
cairn_status group_send(struct group *group, int peer, const void *data, size_t size,
                        cairn_error *error);
cairn_status group_receive(struct group *group, int peer, void *data, size_t size,
                           cairn_error *error);
cairn_status group_send_to_all(struct group *group, int root, void *data, size_t size,
                               cairn_error *error);

enum { LARGEST_MESSAGE = 1 << 30 };

#endif
