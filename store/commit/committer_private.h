/* The inside of a committer, for the modules of this folder alone. */
#ifndef CAIRN_COMMIT_COMMITTER_PRIVATE_H
#define CAIRN_COMMIT_COMMITTER_PRIVATE_H

#include "commit/committer.h"
#include "history/terms.h"

struct committer {
    struct tier *tier;

    bool has_position;        /* It has loaded or saved. */
    struct position position; /* The catalog's, at that time. */
    uint64_t parent_id;
    uint64_t detached_id; /* The last version that it saved detached since then, or 0. */

    struct position term; /* Its own term, and how far that is known to have come. Zero if none. */
    bool claims; /* The term was begun for a save, and may have been claimed in the archive. */
    struct position start; /* Where such a term begins. */

    uint64_t last_commit; /* The commit_id() of its last commit, or 0 if that failed. */
    bool has_reclaimed;   /* It has looked for what killed jobs left behind. */
};

/* Whether the last head move, if there was one, is this committer's. Only it moves in its term. */
static inline bool committer_owns(const struct committer *committer, struct position position) {
    return position.term != 0 && position.term == committer->term.term &&
           position.moves >= committer->term.moves;
}

#endif
