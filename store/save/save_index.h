/* From sealed segments to a version in the next catalog, with every file where it must be. */
#ifndef CAIRN_SAVE_SAVE_INDEX_H
#define CAIRN_SAVE_SAVE_INDEX_H

#include "save/plan.h"
#include "save/save_state.h"

/* Make the version's table, give every site the index, and copy the segments to their partners. */
cairn_status save_index(struct save *save, struct plan *plan, cairn_error *error);

#endif
