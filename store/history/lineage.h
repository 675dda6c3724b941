/* A catalog's lineage is the commits of its own tier that it descends from.
 *
 * A commit is identified by its run and its generation. A run is the commits that one handle makes
 * one after another with no other writer in between, so a lineage grows with each change of writer,
 * not with each save. Its oldest runs are forgotten (see trim.h).
 *
 * A candidate is a catalog that some directory has. It is confirmed once its file b exists
 * anywhere, which proves that every directory of that commit had it. */
#ifndef CAIRN_HISTORY_LINEAGE_H
#define CAIRN_HISTORY_LINEAGE_H

#include "history/catalog.h"

struct candidate {
    struct catalog catalog;
    bool confirmed;
    size_t site; /* One that has it. */
};

/* One number for a run and a generation. Never 0. */
uint64_t commit_id(uint64_t run, uint64_t generation);

/* Whether `catalog` is `other`, or descends from it. */
bool lineage_includes(const struct catalog *catalog, const struct catalog *other);

/* Whether `other` is so old that `catalog` may have forgotten descending from it. */
static inline bool lineage_may_have_forgotten(const struct catalog *catalog,
                                              const struct catalog *other) {
    return other->generation < catalog->forgotten_generations;
}

/* Whether the two have an ancestor in common. */
bool lineage_is_shared(const struct catalog *a, const struct catalog *b);

/* Make a catalog the commit (`run`, `generation`), descending from what it was. */
void lineage_advance(struct catalog *catalog, uint64_t run, uint64_t generation);

/* Make `catalog` descend from `other` too. */
void lineage_join(struct catalog *catalog, const struct catalog *other);

/* Of one or more candidates, the newest, and one of another store or NULL. The empty catalog of
 * another store does not count: it is what a store's interrupted creation leaves. */
const struct candidate *lineage_newest(const struct candidate *candidates, size_t count);
const struct candidate *lineage_foreign(const struct candidate *candidates, size_t count);

/* Find the candidates to believe, and return how many there are. That is the newest one that
 * includes every confirmed one. If there is none, the lineages have diverged, and it is the newest
 * of each side. `tips` has room for `count`. */
size_t lineage_tips(const struct candidate *candidates, size_t count,
                    const struct candidate **tips);

#endif
