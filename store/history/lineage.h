/* How the catalogs of several directories relate: which one to believe, and how to join two. */
#ifndef CAIRN_HISTORY_LINEAGE_H
#define CAIRN_HISTORY_LINEAGE_H

#include "history/catalog.h"

struct candidate {
    struct catalog catalog;
    bool confirmed; /* Some directory has it as file b. */
    size_t site;    /* One that has it. */
};

/* Whether `catalog` is, or descends from, the catalog `id`. */
bool lineage_includes(const struct catalog *catalog, uint64_t id);

struct choice {
    enum { CHOICE_MADE, CHOICE_FOREIGN, CHOICE_DIVERGED } verdict;
    size_t chosen;
    size_t rival; /* Of another store than `chosen`, or confirmed and not among its ancestors. */
};

/* Of one or more candidates, the newest that includes every confirmed one. The empty catalog of
 * another store is no obstacle: it is what a store's interrupted creation leaves. */
struct choice lineage_choose(const struct candidate *candidates, size_t count);

/* Make `catalog` a descendant of `other` too, and add the versions that only `other` has, as
 * branches under new numbers. */
void lineage_merge(struct catalog *catalog, const struct catalog *other);

/* Whether the archive's head is a version that `catalog` lacks, from a job that ran later. */
bool lineage_is_behind(const struct catalog *catalog, const struct catalog *archive);

/* Take over the archive's history, under its numbers and without its data. Versions that only
 * `catalog` has follow as branches, under new numbers. */
void lineage_follow(struct catalog *catalog, const struct catalog *archive);

/* How many versions, from the first on, the two have in common. */
size_t lineage_common(const struct catalog *a, const struct catalog *b);

#endif
