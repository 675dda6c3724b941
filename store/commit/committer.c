#include "commit/committer.h"

#include <stdlib.h>

#include "commit/committer_private.h"

struct committer *committer_new(struct tier *tier) {
    struct committer *committer = calloc(1, sizeof *committer);
    if (committer != NULL) committer->tier = tier;
    return committer;
}

void committer_free(struct committer *committer) {
    free(committer);
}

struct tier *committer_tier(const struct committer *committer) {
    return committer->tier;
}

void committer_continue_from(struct committer *committer, const struct version *version) {
    committer->has_position = true;
    committer->head_move = tier_catalog(committer->tier)->head_move;
    committer->doubtful_move = 0;
    committer->parent_number = version != NULL ? version->number : 0;
    committer->parent_id = version != NULL ? version->id : 0;
}

uint64_t committer_parent_id(const struct committer *committer) {
    return committer->parent_id;
}

uint64_t committer_parent_number(const struct committer *committer) {
    return committer->parent_number;
}
