/* A group is the ranks that opened a store together. This header has the collective calls on a
 * group, built on the two functions of the caller's cairn_group.
 *
 * A vote is a collective call in which every rank gives the status of the work that it did before.
 * If any status is a failure, the call does nothing else and gives all ranks that same error. Every
 * call here that takes a `status` is a vote. So a rank that fails alone never skips a call: it
 * passes its status to the next one. */
#ifndef CAIRN_GROUP_GROUP_H
#define CAIRN_GROUP_GROUP_H

#include "base/bytes.h"

enum { VOTE_BYTES = 64, MOST_ANSWER_BYTES = VOTE_BYTES - 1 };

/* For cairn_error.rank: one rank found the failure, but it concerns the whole job, so the message
 * names no rank. */
enum { NO_RANK_TO_BLAME = -2 };

struct group {
    cairn_group table;
    int rank;
    int size;
    double timeout;
    const char *host;
    uint8_t *votes;     /* Each rank's last vote. Allocated once, so that voting cannot fail. */
    cairn_error broken; /* Once communication has failed, every call fails with this. */
    uint64_t bytes_sent;
    uint64_t bytes_received;
};

/* The cairn_group of a single process. Its functions are NULL, and are never called. */
cairn_group group_alone(void);

/* Set up the group. Call group_end() afterwards, also after a failure. */
cairn_status group_begin(struct group *group, const cairn_group *table, double timeout,
                         const char *host, cairn_error *error);
void group_end(struct group *group);

static inline bool group_is_broken(const struct group *group) {
    return group->broken.status != CAIRN_OK;
}

/* A vote in which every rank also gives an answer of at most MOST_ANSWER_BYTES. group_answer()
 * reads any rank's answer, until the next collective call. */
cairn_status group_all_gather(struct group *group, cairn_status status, const void *answer,
                              size_t size, cairn_error *error);
struct reader group_answer(const struct group *group, int rank);

/* Returns the outcome of a vote. It is never CAIRN_OK if `mine` is a failure, and this function
 * lets static analysers see that. */
static inline cairn_status keep_failure(cairn_status mine, cairn_status agreed) {
    return agreed != CAIRN_OK ? agreed : mine;
}

static inline cairn_status group_vote(struct group *group, cairn_status status,
                                      cairn_error *error) {
    return keep_failure(status, group_all_gather(group, status, NULL, 0, error));
}

/* A vote that also replaces `*number` with its sum over all ranks. */
cairn_status group_sum(struct group *group, cairn_status status, uint64_t *number,
                       cairn_error *error);

/* A vote that also checks that all ranks give the same digest of `what`. */
cairn_status group_check_same(struct group *group, cairn_status status, struct hash digest,
                              const char *what, cairn_error *error);

/* Replace every rank's bytes with the root's. */
cairn_status group_broadcast(struct group *group, cairn_status status, int root,
                             struct buffer *bytes, cairn_error *error);

/* The bytes that each rank gave. Start with a zeroed struct, and free it also after a failure. */
struct gathered {
    struct buffer bytes;
    struct reader *of; /* By rank. */
};

void gathered_free(struct gathered *parts);

/* Collect every rank's bytes, on rank 0 alone or on all ranks. */
enum audience { TO_RANK_0, TO_ALL };
cairn_status group_gather(struct group *group, cairn_status status, const struct buffer *mine,
                          enum audience audience, struct gathered *parts, cairn_error *error);

/* Combine the ranks' buffers, which have equal sizes, in a fixed order. All ranks get the
 * result. */
typedef void (*combine_function)(void *context, uint8_t *total, const uint8_t *part, size_t size);
cairn_status group_reduce(struct group *group, cairn_status status, struct buffer *bytes,
                          combine_function combine, void *context, cairn_error *error);

/* Send outgoing[r] to each other rank r, and receive what each has for this one. */
cairn_status group_all_to_all(struct group *group, cairn_status status,
                              const struct buffer *outgoing, struct gathered *incoming,
                              cairn_error *error);

/* A relay streams data between all pairs of ranks in bounded memory, one block at a time. In turn
 * d, rank r sends to rank r + d, modulo the group's size; in turn 0 it sends to itself. Sender and
 * receiver must agree on the size of each block. The callbacks cannot fail: they record a failure
 * for the next vote and carry on, so that no peer is left waiting. */
struct relay {
    void *context;
    uint8_t *outgoing;
    uint8_t *incoming;
    /* `fill` writes the next block for a peer, and `expect` announces the next from a peer. Both
     * return its size, or 0 if there is none. `drain` consumes a block that has arrived. */
    size_t (*fill)(void *context, int peer, uint8_t *block);
    size_t (*expect)(void *context, int peer);
    void (*drain)(void *context, const uint8_t *block, size_t size);
};

cairn_status group_relay(struct group *group, const struct relay *relay, cairn_error *error);

/* The turn in which `from` sends to `to`. */
static inline int relay_turn(const struct group *group, int from, int to) {
    return (to - from + group->size) % group->size;
}

#endif
