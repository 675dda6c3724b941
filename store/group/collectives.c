/* Implements the calls of group.h that move any number of bytes. Each votes on the sizes, allocates
 * memory, votes on that, and only then transfers anything. So all ranks agree on running out of
 * memory, as on any other failure. */
#include "base/numbers.h"
#include "group/group.h"
#include "group/transfer_private.h"

/* Up to this many bytes are sent inline, as part of the first vote, and need no transfer. */
enum { MOST_INLINE = MOST_ANSWER_BYTES - sizeof(uint64_t) };

static const uint64_t largest_part = UINT64_C(1) << 36;

static cairn_status announce_size(struct group *group, cairn_status status,
                                  const struct buffer *mine, cairn_error *error) {
    uint8_t answer[MOST_ANSWER_BYTES] = {0};
    uint64_t size = htole64(mine->size);
    memcpy(answer, &size, sizeof size);
    if (status == CAIRN_OK) status = buffer_status(mine, error);
    if (mine->size > 0 && mine->size <= MOST_INLINE) {
        memcpy(answer + sizeof size, mine->data, mine->size);
    }
    return keep_failure(status, group_all_gather(group, status, answer, sizeof answer, error));
}

/* What a rank announced. `left` is its size, and `data` is valid only up to MOST_INLINE bytes. */
static struct reader announcement_of(const struct group *group, int rank) {
    struct reader answer = group_answer(group, rank);
    uint64_t size = get_u64(&answer);
    return reader_of(answer.data, min_u64(size, largest_part));
}

static cairn_status make_room(struct buffer *bytes, size_t size, cairn_error *error) {
    bytes->size = 0;
    return buffer_extend(bytes, size) != NULL ? CAIRN_OK : fail_memory(error);
}

cairn_status group_broadcast(struct group *group, cairn_status status, int root,
                             struct buffer *bytes, cairn_error *error) {
    bool is_root = group->rank == root;
    if (status == CAIRN_OK && !is_root) status = make_room(bytes, MOST_INLINE, error);
    if (!is_root) bytes->size = 0;
    status = announce_size(group, status, bytes, error);
    if (status != CAIRN_OK || group->size == 1) return status;

    struct reader part = announcement_of(group, root);
    if (!is_root) status = make_room(bytes, part.left, error);
    if (part.left <= MOST_INLINE) {
        if (!is_root && part.left > 0) memcpy(bytes->data, part.data, part.left);
        return status;
    }
    status = group_vote(group, status, error);
    return status == CAIRN_OK ? group_send_to_all(group, root, bytes->data, bytes->size, error)
                              : status;
}

void gathered_free(struct gathered *parts) {
    buffer_free(&parts->bytes);
    free(parts->of);
    parts->of = NULL;
}

static cairn_status gathered_begin(const struct group *group, struct gathered *parts, size_t room,
                                   cairn_error *error) {
    parts->of = calloc((size_t)group->size, sizeof *parts->of);
    return parts->of != NULL ? make_room(&parts->bytes, room, error) : fail_memory(error);
}

static size_t bytes_of_ranks(const struct gathered *parts, int first, int end) {
    size_t total = 0;
    for (int rank = first; rank < end; rank++) total += parts->of[rank].left;
    return total;
}

/* Allocate room for the bytes of ranks [first, end), one after another, and point their readers at
 * it. */
static cairn_status lay_out(struct gathered *parts, int first, int end, cairn_error *error) {
    cairn_status status = make_room(&parts->bytes, bytes_of_ranks(parts, first, end), error);
    const uint8_t *at = parts->bytes.data;
    for (int rank = first; rank < end && status == CAIRN_OK; rank++) {
        parts->of[rank].data = at;
        at += parts->of[rank].left;
    }
    return status;
}

/* In the binomial tree whose root is rank 0, a rank's subtree is the ranks [rank, end). */
static int end_of_subtree(const struct group *group, int rank) {
    int span = rank & -rank;
    return rank == 0 || span > group->size - rank ? group->size : rank + span;
}

static int parent_of(int rank) {
    return rank & (rank - 1);
}

static cairn_status gather_up(struct group *group, const struct gathered *parts,
                              cairn_error *error) {
    int rank = group->rank;
    int end = end_of_subtree(group, rank);
    cairn_status status = CAIRN_OK;
    for (int child = rank + 1; child < end && status == CAIRN_OK;
         child = end_of_subtree(group, child)) {
        size_t size = bytes_of_ranks(parts, child, end_of_subtree(group, child));
        status = group_receive(group, child, (void *)parts->of[child].data, size, error);
    }
    if (status != CAIRN_OK || rank == 0) return status;
    return group_send(group, parent_of(rank), parts->of[rank].data,
                      bytes_of_ranks(parts, rank, end), error);
}

cairn_status group_gather(struct group *group, cairn_status status, const struct buffer *mine,
                          enum audience audience, struct gathered *parts, cairn_error *error) {
    if (status == CAIRN_OK) {
        status = gathered_begin(group, parts, (size_t)group->size * MOST_INLINE, error);
    }
    status = announce_size(group, status, mine, error);
    if (status != CAIRN_OK) return status;
    bool all_inline = true;
    for (int rank = 0; rank < group->size; rank++) {
        parts->of[rank] = announcement_of(group, rank);
        all_inline &= parts->of[rank].left <= MOST_INLINE;
    }
    if (all_inline) {
        for (int rank = 0; rank < group->size; rank++) {
            struct reader *part = &parts->of[rank];
            part->data =
                memcpy(parts->bytes.data + (size_t)rank * MOST_INLINE, part->data, part->left);
        }
        return CAIRN_OK;
    }
    int first = audience == TO_ALL ? 0 : group->rank;
    status = lay_out(parts, first, end_of_subtree(group, first), error);
    status = group_vote(group, status, error);
    if (status != CAIRN_OK) return status;
    if (mine->size > 0) memcpy((void *)parts->of[group->rank].data, mine->data, mine->size);
    status = gather_up(group, parts, error);
    if (status != CAIRN_OK || audience == TO_RANK_0) return status;
    return group_send_to_all(group, 0, parts->bytes.data, parts->bytes.size, error);
}

cairn_status group_reduce(struct group *group, cairn_status status, struct buffer *bytes,
                          combine_function combine, void *context, cairn_error *error) {
    int rank = group->rank;
    int end = end_of_subtree(group, rank);
    struct buffer part = {0};
    if (status == CAIRN_OK) status = buffer_status(bytes, error);
    if (status == CAIRN_OK && end > rank + 1) status = make_room(&part, bytes->size, error);
    status = group_vote(group, status, error);
    for (int child = rank + 1; child < end && status == CAIRN_OK;
         child = end_of_subtree(group, child)) {
        status = group_receive(group, child, part.data, part.size, error);
        if (status == CAIRN_OK) combine(context, bytes->data, part.data, part.size);
    }
    buffer_free(&part);
    if (status == CAIRN_OK && rank > 0) {
        status = group_send(group, parent_of(rank), bytes->data, bytes->size, error);
    }
    return status == CAIRN_OK ? group_send_to_all(group, 0, bytes->data, bytes->size, error)
                              : status;
}

struct all_to_all {
    cairn_message *sends;
    cairn_message *receives;
    uint64_t *sizes; /* Outgoing by rank, then incoming. */
};

static cairn_status exchange_sizes(struct group *group, const struct all_to_all *plan,
                                   const struct buffer *outgoing, struct gathered *incoming,
                                   cairn_error *error) {
    size_t count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        if (rank == group->rank) continue;
        plan->sizes[rank] = htole64(outgoing[rank].size);
        plan->sends[count] = (cairn_message){rank, &plan->sizes[rank], sizeof(uint64_t)};
        plan->receives[count++] =
            (cairn_message){rank, &plan->sizes[group->size + rank], sizeof(uint64_t)};
    }
    cairn_status status = group_exchange(group, plan->sends, count, plan->receives, count, error);
    for (int rank = 0; rank < group->size && status == CAIRN_OK; rank++) {
        incoming->of[rank].left = le64toh(plan->sizes[group->size + rank]);
        if (incoming->of[rank].left <= LARGEST_MESSAGE) continue;
        status = fail(error, CAIRN_INVALID, "rank %d asks for too many chunks at once", rank);
    }
    return status == CAIRN_OK ? lay_out(incoming, 0, group->size, error) : status;
}

static cairn_status exchange_bytes(struct group *group, const struct all_to_all *plan,
                                   const struct buffer *outgoing, const struct gathered *incoming,
                                   cairn_error *error) {
    size_t sends = 0;
    size_t receives = 0;
    for (int rank = 0; rank < group->size; rank++) {
        const struct reader *part = &incoming->of[rank];
        if (rank != group->rank && outgoing[rank].size > 0) {
            plan->sends[sends++] = (cairn_message){rank, outgoing[rank].data, outgoing[rank].size};
        }
        if (part->left > 0) {
            plan->receives[receives++] = (cairn_message){rank, (void *)part->data, part->left};
        }
    }
    return group_exchange(group, plan->sends, sends, plan->receives, receives, error);
}

cairn_status group_all_to_all(struct group *group, cairn_status status,
                              const struct buffer *outgoing, struct gathered *incoming,
                              cairn_error *error) {
    size_t size = (size_t)group->size;
    struct all_to_all plan = {calloc(size, sizeof *plan.sends), calloc(size, sizeof *plan.receives),
                              calloc(2 * size, sizeof *plan.sizes)};
    if (status == CAIRN_OK) status = gathered_begin(group, incoming, 0, error);
    if (status == CAIRN_OK && (plan.sends == NULL || plan.receives == NULL || plan.sizes == NULL)) {
        status = fail_memory(error);
    }
    for (size_t rank = 0; rank < size && status == CAIRN_OK; rank++) {
        status = buffer_status(&outgoing[rank], error);
    }
    status = group_vote(group, status, error);
    if (status == CAIRN_OK) {
        status = group_vote(group, exchange_sizes(group, &plan, outgoing, incoming, error), error);
    }
    if (status == CAIRN_OK) status = exchange_bytes(group, &plan, outgoing, incoming, error);
    free(plan.sends);
    free(plan.receives);
    free(plan.sizes);
    return status;
}

static cairn_status relay_once(struct group *group, const struct relay *relay, int turn,
                               cairn_error *error) {
    cairn_message send = {.peer = (group->rank + turn) % group->size, .data = relay->outgoing};
    cairn_message receive = {.peer = (group->rank - turn + group->size) % group->size,
                             .data = turn > 0 ? relay->incoming : relay->outgoing};
    for (;;) {
        send.length = relay->fill(relay->context, send.peer, relay->outgoing);
        receive.length = relay->expect(relay->context, receive.peer);
        if (send.length == 0 && receive.length == 0) return CAIRN_OK;
        if (turn > 0) {
            cairn_status status =
                group_exchange(group, &send, send.length > 0, &receive, receive.length > 0, error);
            if (status != CAIRN_OK) return status;
        }
        if (receive.length > 0) relay->drain(relay->context, receive.data, receive.length);
    }
}

cairn_status group_relay(struct group *group, const struct relay *relay, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (int turn = 0; turn < group->size && status == CAIRN_OK; turn++) {
        status = relay_once(group, relay, turn, error);
    }
    return status;
}
