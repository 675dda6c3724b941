/* A rewrite table maps every spelling of a tensor's name to its canonical name. A name consists of
 * parts separated by dots. A drop rule removes a part, such as a wrapper's "module", and a prefix
 * rule replaces the leading parts. cairn.h gives the syntax. */
#ifndef CAIRN_MODEL_RULES_H
#define CAIRN_MODEL_RULES_H

#include "base/arena.h"
#include "base/bytes.h"

extern const char default_rules[];

/* A zeroed struct is the table with no rules. */
struct rules {
    struct arena arena;
    struct buffer drops;    /* Of strings. */
    struct buffer prefixes; /* Of struct prefix_rule. */
};

/* Parse `text` into zeroed rules. Call rules_clear() afterwards, also after a failure.
 * CAIRN_INVALID, with CAIRN_CAUSE_BAD_RULES: the text is malformed, and the message names the
 * line. */
cairn_status rules_parse(struct rules *rules, const char *text, cairn_error *error);
void rules_clear(struct rules *rules);

/* The canonical name: `name` itself or a string in the arena. NULL when out of memory. */
const char *rules_apply(const struct rules *rules, const char *name, struct arena *arena);
/* Apply a load's renames to a saved name. If none matches the name as saved, they are tried on the
 * name after the drop rules of `table`. Returns a string as rules_apply() does. */
const char *rules_rename(const struct rules *renames, const struct rules *table, const char *name,
                         struct arena *arena);

#endif
