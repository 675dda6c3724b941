/* A transfer moves bytes between ranks without a vote, so the ranks must already agree that it
 * will happen and on its size. A failed transfer breaks the group: every later call fails too. */
#ifndef CAIRN_GROUP_TRANSFER_PRIVATE_H
#define CAIRN_GROUP_TRANSFER_PRIVATE_H

#include "group/group.h"

enum { LARGEST_MESSAGE = 1 << 30 };

/* Take the status that a function of the cairn_group returned. A failure breaks the group.
 * Returns the error that broke it, now or earlier, or CAIRN_OK. */
cairn_status group_note_outcome(struct group *group, cairn_status status, cairn_error *error);

/* Send and receive several messages at once, each of at most LARGEST_MESSAGE bytes. */
cairn_status group_exchange(struct group *group, const cairn_message *sends, size_t send_count,
                            const cairn_message *receives, size_t receive_count,
                            cairn_error *error);

/* Send or receive any number of bytes. */
cairn_status group_send(struct group *group, int peer, const void *data, size_t size,
                        cairn_error *error);
cairn_status group_receive(struct group *group, int peer, void *data, size_t size,
                           cairn_error *error);

/* Copy the root's `data` to every other rank. Collective. */
cairn_status group_send_to_all(struct group *group, int root, void *data, size_t size,
                               cairn_error *error);

#endif
