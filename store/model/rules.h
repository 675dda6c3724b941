/* The rewrite table, which maps every spelling of a name to its canonical one. */
#ifndef CAIRN_MODEL_RULES_H
#define CAIRN_MODEL_RULES_H

#include "base/arena.h"
#include "base/bytes.h"

extern const char default_rules[];

/* Zero is the table with no rules. */
struct rules {
    struct arena arena;
    struct buffer drops;    /* Of strings. */
    struct buffer prefixes; /* Of struct prefix_rule. */
};

/* Into zeroed rules, to be cleared whatever the status. A message names the line at fault. */
cairn_status rules_parse(struct rules *rules, const char *text, cairn_error *error);
void rules_clear(struct rules *rules);

/* These return `name` itself or a string in the arena, and NULL when out of memory. */
const char *rules_apply(const struct rules *rules, const char *name, struct arena *arena);
/* Apply one-off renames to the name as saved or, if none matches that, to what is left of it
 * after the drops of `table`. */
const char *rules_rename(const struct rules *renames, const struct rules *table, const char *name,
                         struct arena *arena);

#endif
