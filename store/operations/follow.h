/* A follower is a reader that takes each new version of the head's line in turn. It takes no lock
 * and writes nothing, so the writer never knows of it. */
#ifndef CAIRN_OPERATIONS_FOLLOW_H
#define CAIRN_OPERATIONS_FOLLOW_H

#include "operations/store.h"

struct follow_request {
    uint64_t after;     /* The id of the version that the follower has, or 0. */
    cairn_state *state; /* NULL only to name the next version. */
    cairn_load_options load;
    double timeout;
    bool newest;
    bool only_full;
};

/* See cairn_follow(). */
cairn_status follow(cairn_store *store, struct follow_request request, cairn_report **report,
                    cairn_error *error);

#endif
