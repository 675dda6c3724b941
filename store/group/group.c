#include "group/group.h"

#include "base/numbers.h"
#include "group/transfer_private.h"

cairn_group group_alone(void) {
    return (cairn_group){.size = sizeof(cairn_group), .ranks = 1, .any_thread = true};
}

/* A rank that could not allocate room for the votes must still vote, or the others would wait for
 * it. It uses its stack, if the group is small enough. */
static cairn_status vote_out_of_memory(struct group *group, cairn_error *error) {
    enum { MOST_RANKS = 1024 };
    uint8_t votes[MOST_RANKS * VOTE_BYTES];
    cairn_status status = fail_memory(error);
    group->votes = votes;
    if (group->size <= MOST_RANKS) status = group_vote(group, status, error);
    group->votes = NULL;
    return status;
}

cairn_status group_begin(struct group *group, const cairn_group *table, double timeout,
                         const char *host, cairn_error *error) {
    *group = (struct group){*table, table->rank, table->ranks, timeout, .host = host};
    group->votes = calloc((size_t)group->size, VOTE_BYTES);
    return group->votes != NULL ? CAIRN_OK : vote_out_of_memory(group, error);
}

void group_end(struct group *group) {
    if (group->table.release != NULL) group->table.release(group->table.context);
    free(group->votes);
}

/* A vote is a status byte followed by the answer or, after a failure, by a hash of the message. */
static const uint8_t *vote_of(const struct group *group, int rank) {
    return group->votes + (size_t)rank * VOTE_BYTES;
}

struct reader group_answer(const struct group *group, int rank) {
    return reader_of(vote_of(group, rank) + 1, MOST_ANSWER_BYTES);
}

static cairn_status exchange_votes(struct group *group, const uint8_t *vote, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (group->size == 1) {
        memcpy(group->votes, vote, VOTE_BYTES);
    } else if (!group_is_broken(group)) {
        status = group->table.all_gather(group->table.context, vote, group->votes, VOTE_BYTES,
                                         group->timeout);
        group->bytes_sent += VOTE_BYTES;
        group->bytes_received += VOTE_BYTES * ((size_t)group->size - 1);
    }
    return group_note_outcome(group, status, error);
}

/* Give every rank the error of `failed_rank`. The message names that rank, unless all ranks failed
 * in the same way. */
static cairn_status share_error(struct group *group, int failed_rank, cairn_error *error) {
    bool alike = true;
    for (int rank = 1; rank < group->size; rank++) {
        alike &= memcmp(vote_of(group, rank), vote_of(group, 0), VOTE_BYTES) == 0;
    }
    struct {
        uint32_t blamed; /* The rank plus one, or 0 for none. */
        uint8_t buffers_changed;
        uint8_t cause;
        char message[sizeof error->message];
    } wire = {0};
    if (group->rank == failed_rank) {
        if (!alike && error->rank == -1) {
            error_prefix(error, "rank %d (%s): ", failed_rank, group->host);
            error->rank = failed_rank;
        }
        wire.blamed = htole32(error->rank >= 0 ? (uint32_t)error->rank + 1 : 0);
        wire.buffers_changed = error->buffers_changed;
        wire.cause = error->cause;
        memcpy(wire.message, error->message, strlen(error->message));
    }
    cairn_status status = group_send_to_all(group, failed_rank, &wire, sizeof wire, error);
    if (status != CAIRN_OK) return status;
    error->status = (cairn_status)vote_of(group, failed_rank)[0];
    error->rank = (int)min_u64(le32toh(wire.blamed), (uint64_t)group->size) - 1;
    error->buffers_changed = wire.buffers_changed != 0;
    error->cause = wire.cause;
    memcpy(error->message, wire.message, sizeof wire.message);
    error->message[sizeof error->message - 1] = '\0';
    return error->status;
}

cairn_status group_all_gather(struct group *group, cairn_status status, const void *answer,
                              size_t size, cairn_error *error) {
    uint8_t vote[VOTE_BYTES] = {(uint8_t)status};
    if (status != CAIRN_OK) {
        struct hash digest = hash_bytes(error->message, strlen(error->message));
        memcpy(vote + 1, &digest, sizeof digest);
    } else if (size > 0) {
        memcpy(vote + 1, answer, size);
    }
    status = exchange_votes(group, vote, error);
    for (int rank = 0; rank < group->size && status == CAIRN_OK; rank++) {
        if (vote_of(group, rank)[0] != CAIRN_OK) status = share_error(group, rank, error);
    }
    return status;
}

cairn_status group_sum(struct group *group, cairn_status status, uint64_t *number,
                       cairn_error *error) {
    uint64_t answer = htole64(*number);
    status = group_all_gather(group, status, &answer, sizeof answer, error);
    *number = 0;
    for (int rank = 0; rank < group->size && status == CAIRN_OK; rank++) {
        struct reader reader = group_answer(group, rank);
        *number += get_u64(&reader);
    }
    return status;
}

cairn_status group_check_same(struct group *group, cairn_status status, struct hash digest,
                              const char *what, cairn_error *error) {
    status = group_all_gather(group, status, &digest, sizeof digest, error);
    for (int rank = 1; rank < group->size && status == CAIRN_OK; rank++) {
        if (memcmp(vote_of(group, rank), vote_of(group, 0), VOTE_BYTES) == 0) continue;
        status = fail(error, CAIRN_INVALID,
                      "rank 0 and rank %d differ in %s, which must match on all ranks", rank, what);
    }
    return status;
}
