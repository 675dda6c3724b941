/* The inside of an archive, for the modules of this folder alone. It is the same on all ranks. */
#ifndef CAIRN_ARCHIVE_ARCHIVE_PRIVATE_H
#define CAIRN_ARCHIVE_ARCHIVE_PRIVATE_H

#include "archive/mailbox.h"
#include "commit/change.h"

enum { NO_LEADER = -1, MOST_GIVEN_UP = 16 };

struct archive {
    struct committer *committer; /* The nodes'. */
    struct tier *nodes;
    struct tier *tier;
    bool is_written;
    bool is_copy; /* See struct mailbox. */

    struct catalog catalog; /* The newest that is known. It has no store until there is one. */
    bool is_readable;       /* The last refresh found it, so the tier's sites can be read from. */
    cairn_error outage;
    bool *reaches; /* By rank, whether it sees the archive. NULL until that is known. */

    struct mailbox *mailbox;
    int leader;        /* Whose catalog writer commits. */
    bool is_pending;   /* Something was sent that may not have arrived. */
    bool has_failed;   /* The last wait failed, and nothing was sent since. */
    uint64_t incoming; /* On the leader: the last catalog that was shared from its mailbox. */
    uint64_t given_up[MOST_GIVEN_UP]; /* The ids of versions that will not be archived. */
    size_t given_up_count;
    cairn_error loss; /* Why the last of those could not be, until the caller has been told. */
};

static inline struct group *archive_group(const struct archive *archive) {
    return tier_group(archive->nodes);
}

#endif
