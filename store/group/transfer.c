#include "group/transfer_private.h"

#include "base/numbers.h"

cairn_status group_note_outcome(struct group *group, cairn_status status, cairn_error *error) {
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
    return group_note_outcome(group, status, error);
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

/* The data goes down a binomial tree. With ranks numbered from the root, a rank's parent has its
 * number without the lowest set bit. */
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
