/* Which saved tensor answers to each wanted name. */
#ifndef CAIRN_MODEL_MATCH_H
#define CAIRN_MODEL_MATCH_H

#include "model/layout.h"
#include "model/rules.h"

struct naming {
    const struct rules *table;   /* For both sides. */
    const struct rules *renames; /* For saved names, first. May be NULL. */
};

/* Set matches[i] to the tensor for wanted[i], or to NULL. The wanted names are distinct.
 *
 * Where either side has several names with one canonical name, they match only if the two sets
 * are the same, since preferring an exact match could put the wrong tensor in place.
 * CAIRN_MISMATCH lists the candidates otherwise. */
cairn_status match_names(const struct layout *layout, struct naming naming,
                         const char *const *wanted, size_t count, const struct tensor **matches,
                         cairn_error *error);

/* For following one name through history. Of several candidates it takes the one spelt exactly
 * so; CAIRN_MISMATCH if there is none such. */
cairn_status match_one(const struct layout *layout, const struct rules *table, const char *name,
                       const struct tensor **match, cairn_error *error);

/* Add the saved name that is most like `name` to the message, if there is any. */
void match_suggest(const struct layout *layout, const struct rules *table, const char *name,
                   cairn_error *error);

#endif
