/* Bare transfers, and votes. */
#include "group/group.h"

#include "base/numbers.h"

cairn_group group_alone(void) {
    return (cairn_group){.size = sizeof(cairn_group), .ranks = 1, .any_thread = true};
}

/* Even a rank with no memory for the ballots votes, if they fit on its stack. */
static cairn_status vote_out_of_memory(struct group *group, cairn_error *error) {
    enum { MOST_RANKS = 1024 };
    uint8_t ballots[MOST_RANKS * BALLOT_BYTES];
    cairn_status status = fail_memory(error);
    group->ballots = ballots;
    if (group->size <= MOST_RANKS) status = group_vote(group, status, error);
    group->ballots = NULL;
    return status;
}

cairn_status group_begin(struct group *group, const cairn_group *table, double timeout,
                         const char *host, cairn_error *error) {
    *group = (struct group){*table, table->rank, table->ranks, timeout, .host = host};
    group->ballots = calloc((size_t)group->size, BALLOT_BYTES);
    return group->ballots != NULL ? CAIRN_OK : vote_out_of_memory(group, error);
}

void group_end(struct group *group) {
    if (group->table.release != NULL) group->table.release(group->table.context);
    free(group->ballots);
}

static cairn_status note_outcome(struct group *group, cairn_status status, cairn_error *error) {
    if (status == CAIRN_TIMEOUT && !group_is_broken(group)) {
        error_set(&group->broken, CAIRN_TIMEOUT,
                  "timed out after %g s: another rank is dead, stuck or did not make this call",
                  group->timeout);
    } else if (status != CAIRN_OK && !group_is_broken(group)) {
        error_set(&group->broken, CAIRN_DISCONNECTED,
                  "lost contact with another rank: it died, or ended without making this call");
    }
    if (group_is_broken(group)) *error = group->broken;
    return group->broken.status;
}

cairn_status group_exchange(struct group *group, const cairn_message *sends, size_t send_count,
                            const cairn_message *receives, size_t receive_count,
                            cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (!group_is_broken(group) && send_count + receive_count > 0) {
        status = group->table.exchange(group->table.context, sends, send_count, receives,
                                       receive_count, group->timeout);
    }
    for (size_t i = 0; i < send_count; i++) group->bytes_sent += sends[i].length;
    for (size_t i = 0; i < receive_count; i++) group->bytes_received += receives[i].length;
    return note_outcome(group, status, error);
}

static cairn_status transfer(struct group *group, int peer, uint8_t *data, size_t size, bool send,
                             cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t done = 0; done < size && status == CAIRN_OK; done += LARGEST_MESSAGE) {
        cairn_message message = {peer, data + done, min_u64(size - done, LARGEST_MESSAGE)};
        status = group_exchange(group, &message, send, &message, !send, error);
    }
    return status;
}

cairn_status group_send(struct group *group, int peer, const void *data, size_t size,
                        cairn_error *error) {
    return transfer(group, peer, (uint8_t *)data, size, true, error);
}

cairn_status group_receive(struct group *group, int peer, void *data, size_t size,
                           cairn_error *error) {
    return transfer(group, peer, data, size, false, error);
}

/* Down a binomial tree: counted from the root, a rank's parent lacks its lowest set bit. */
cairn_status group_send_to_all(struct group *group, int root, void *data, size_t size,
                               cairn_error *error) {
    int place = relay_turn(group, root, group->rank);
    int step = 1;
    while (step < group->size && (place & step) == 0) step *= 2;
    cairn_status status = CAIRN_OK;
    if (place > 0) {
        status = group_receive(group, (root + place - step) % group->size, data, size, error);
    }
    for (step /= 2; step > 0 && status == CAIRN_OK; step /= 2) {
        if (place + step >= group->size) continue;
        status = group_send(group, (root + place + step) % group->size, data, size, error);
    }
    return status;
}

static const uint8_t *ballot_of(const struct group *group, int rank) {
    return group->ballots + (size_t)rank * BALLOT_BYTES;
}

struct reader group_answer(const struct group *group, int rank) {
    return reader_of(ballot_of(group, rank) + 1, MOST_ANSWER_BYTES);
}

static cairn_status cast_ballot(struct group *group, const uint8_t *ballot, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (group->size == 1) {
        memcpy(group->ballots, ballot, BALLOT_BYTES);
    } else if (!group_is_broken(group)) {
        status = group->table.all_gather(group->table.context, ballot, group->ballots, BALLOT_BYTES,
                                         group->timeout);
        group->bytes_sent += BALLOT_BYTES;
        group->bytes_received += BALLOT_BYTES * ((size_t)group->size - 1);
    }
    return note_outcome(group, status, error);
}

/* Give every rank the error of `culprit`. It is blamed by name unless all failed alike. */
static cairn_status share_error(struct group *group, int culprit, cairn_error *error) {
    bool alike = true;
    for (int rank = 1; rank < group->size; rank++) {
        alike &= memcmp(ballot_of(group, rank), ballot_of(group, 0), BALLOT_BYTES) == 0;
    }
    struct {
        uint32_t blamed; /* Plus one. */
        uint8_t buffers_changed;
        uint8_t cause;
        char message[sizeof error->message];
    } wire = {0};
    if (group->rank == culprit) {
        if (!alike && error->rank == -1) {
            error_prefix(error, "rank %d (%s): ", culprit, group->host);
            error->rank = culprit;
        }
        wire.blamed = htole32(error->rank >= 0 ? (uint32_t)error->rank + 1 : 0);
        wire.buffers_changed = error->buffers_changed;
        wire.cause = error->cause;
        memcpy(wire.message, error->message, strlen(error->message));
    }
    cairn_status status = group_send_to_all(group, culprit, &wire, sizeof wire, error);
    if (status != CAIRN_OK) return status;
    error->status = (cairn_status)ballot_of(group, culprit)[0];
    error->rank = (int)min_u64(le32toh(wire.blamed), (uint64_t)group->size) - 1;
    error->buffers_changed = wire.buffers_changed != 0;
    error->cause = wire.cause;
    memcpy(error->message, wire.message, sizeof wire.message);
    error->message[sizeof error->message - 1] = '\0';
    return error->status;
}

cairn_status group_all_gather(struct group *group, cairn_status status, const void *answer,
                              size_t size, cairn_error *error) {
    uint8_t ballot[BALLOT_BYTES] = {(uint8_t)status};
    if (status != CAIRN_OK) {
        struct hash digest = hash_bytes(error->message, strlen(error->message));
        memcpy(ballot + 1, &digest, sizeof digest);
    } else if (size > 0) {
        memcpy(ballot + 1, answer, size);
    }
    status = cast_ballot(group, ballot, error);
    for (int rank = 0; rank < group->size && status == CAIRN_OK; rank++) {
        if (ballot_of(group, rank)[0] != CAIRN_OK) status = share_error(group, rank, error);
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
        if (memcmp(ballot_of(group, rank), ballot_of(group, 0), BALLOT_BYTES) == 0) continue;
        status = fail(error, CAIRN_INVALID,
                      "rank 0 and rank %d differ in %s, which must match on all ranks", rank, what);
    }
    return status;
}
