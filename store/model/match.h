/* Matching finds the saved tensor for each name that a load wants. Two names match if they have the
 * same canonical name, which is what the rewrite table (rules.h) turns them into. */
#ifndef CAIRN_MODEL_MATCH_H
#define CAIRN_MODEL_MATCH_H

#include "model/layout.h"
#include "model/rules.h"

struct naming {
    const struct rules *table;   /* Applied to saved and wanted names. */
    const struct rules *renames; /* Applied to saved names, before the table. May be NULL. */
};

/* Set matches[i] to the tensor for wanted[i], or to NULL. The wanted names are distinct.
 *
 * Where either side has several names with one canonical name, they match only if the two sets
 * are the same, since preferring an exact match could put the wrong tensor in place.
 * CAIRN_MISMATCH lists the candidates otherwise. */
cairn_status match_names(const struct layout *layout, struct naming naming,
                         const char *const *wanted, size_t count, const struct tensor **matches,
                         cairn_error *error);

/* Find one tensor, to follow it through the history. A tensor saved under exactly that name wins.
 * Otherwise this is match_names() for one name. */
cairn_status match_one(const struct layout *layout, const struct rules *table, const char *name,
                       const struct tensor **match, cairn_error *error);

/* Append a suggestion to the error's message: the saved name that is most like `name`. */
void match_suggest(const struct layout *layout, const struct rules *table, const char *name,
                   cairn_error *error);

#endif
