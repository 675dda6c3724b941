/* The plan is the layout that the ranks have agreed on for their saves. */
#ifndef CAIRN_SAVE_PLAN_H
#define CAIRN_SAVE_PLAN_H

#include "group/group.h"
#include "model/thinning.h"

/* A description lists a rank's names, shapes and boxes. The plan is kept from save to save, and is
 * made anew only when some rank's description changes. */
struct plan {
    struct hash description; /* The hash of this rank's description, or 0 if there is no plan. */
    struct layout layout;
    struct buffer encoded;
    uint64_t thinning;   /* The thinning_id() of the names that it was last divided by. */
    bool has_thin_names; /* The layout has some of those names. */
};

/* Bring the plan up to date with what the ranks hold now. */
cairn_status plan_layout(struct group *group, struct plan *plan, const cairn_state *state,
                         cairn_error *error);
/* Local. Divide the layout by these names, as thinning_divide() does. After a failure there is no
 * plan. */
cairn_status plan_divide(struct plan *plan, const char *thin_to, const struct rules *rules,
                         cairn_error *error);
/* Local. */
void plan_clear(struct plan *plan);

#endif
