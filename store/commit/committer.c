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
    struct position position = catalog_position(tier_catalog(committer->tier));
    committer->has_position = true;
    committer->position = position;
    committer->parent_id = version != NULL ? version->id : 0;
    committer->detached_id = 0;
    if (committer_owns(committer, position)) {
        committer->term = position;
    } else if (!committer->claims || !position_equal(position, committer->start)) {
        committer->term = (struct position){0};
        committer->claims = false;
    }
}

uint64_t committer_parent_id(const struct committer *committer, const struct catalog *catalog) {
    if (committer->has_position) return committer->parent_id;
    const struct version *head =
        catalog->is_archive ? catalog_newest_whole(catalog) : catalog_head(catalog);
    return head != NULL ? head->id : 0;
}

void committer_note_detached(struct committer *committer, uint64_t id) {
    committer->detached_id = id;
}

uint64_t committer_detached_id(const struct committer *committer) {
    return committer->detached_id;
}

bool committer_has_term(const struct committer *committer) {
    return committer->term.moves > 0;
}
