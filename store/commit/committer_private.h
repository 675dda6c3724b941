/* The inside of a committer, for the modules of this folder alone. */
#ifndef CAIRN_COMMIT_COMMITTER_PRIVATE_H
#define CAIRN_COMMIT_COMMITTER_PRIVATE_H

#include "commit/committer.h"

struct committer {
    struct tier *tier;
    bool has_position;      /* It has loaded or saved. */
    uint64_t head_move;     /* The catalog's, at that time. */
    uint64_t doubtful_move; /* Of its own last change, which failed but may have taken effect. */
    uint64_t parent_number;
    uint64_t parent_id;
    bool has_reclaimed; /* It has looked for what killed jobs left behind. */
};

#endif
