/* The plan is the layout that the ranks have agreed on for their saves. */
#ifndef CAIRN_SAVE_PLAN_H
#define CAIRN_SAVE_PLAN_H

#include "group/group.h"
#include "model/layout.h"

/* Kept from save to save: while no rank's description changes, nothing is exchanged. */
struct plan {
    struct hash description; /* The hash of this rank's, or 0 if there is no plan. */
    struct layout layout;
    struct buffer encoded;
};

/* Bring the plan up to date with what the ranks hold now. */
cairn_status plan_layout(struct group *group, struct plan *plan, const cairn_state *state,
                         cairn_error *error);
/* Local. */
void plan_clear(struct plan *plan);

#endif
