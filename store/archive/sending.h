/* Handing work to the archive threads, and waiting for it. */
#ifndef CAIRN_ARCHIVE_SENDING_H
#define CAIRN_ARCHIVE_SENDING_H

#include "archive/archive_private.h"

/* Give the catalog writer a copy of `catalog`, with `head` as its head unless that is 0. */
cairn_status sending_post(struct archive *archive, const struct catalog *catalog, uint64_t head,
                          bool is_claim, cairn_error *error);

/* Queue the versions that are due, if it is known by now which ranks reach the archive. */
cairn_status sending_queue_due(struct archive *archive, cairn_error *error);

enum goal {
    GOAL_CATALOG, /* The archive has the last catalog that was posted. */
    GOAL_RELAYED, /* Nothing in the queue needs the group any more. */
    GOAL_VERSION, /* One version has left the queue. */
    GOAL_ALL      /* The archive has the catalog, and the queue is empty. */
};

enum patience {
    WAIT_BRIEFLY,       /* For handle_short_wait() in all. */
    WAIT_WHILE_PROGRESS /* Until nothing has happened for a quarter of the group's timeout. */
};

/* Wait for a goal, and relay files meanwhile. Fails if a thread that the goal needs does. */
cairn_status sending_wait(struct archive *archive, enum goal goal, uint64_t version_id,
                          enum patience patience, cairn_error *error);

#endif
