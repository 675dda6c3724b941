/* The committer is the part of an open store that changes a tier's catalog. It remembers where this
 * handle stands in the history, so that it can tell when another writer has moved the head.
 * All of it is local. */
#ifndef CAIRN_COMMIT_COMMITTER_H
#define CAIRN_COMMIT_COMMITTER_H

#include "sites/tier.h"

struct committer;

/* NULL when out of memory. */
struct committer *committer_new(struct tier *tier);
void committer_free(struct committer *committer);

struct tier *committer_tier(const struct committer *committer);

/* Note that this handle has just loaded or saved the version, or found the store empty (NULL). */
void committer_continue_from(struct committer *committer, const struct version *version);

/* The id of the next save's parent, or 0 for none: the version that this handle last loaded or
 * saved, and otherwise the head of `catalog`. */
uint64_t committer_parent_id(const struct committer *committer, const struct catalog *catalog);

/* A detached version is the parent of this handle's next detached save, and of no other. The id is
 * 0 unless the last version that it loaded or saved is one that it saved detached. */
void committer_note_detached(struct committer *committer, uint64_t id);
uint64_t committer_detached_id(const struct committer *committer);

/* Whether this handle has moved the head since another writer last did. */
bool committer_has_term(const struct committer *committer);

#endif
