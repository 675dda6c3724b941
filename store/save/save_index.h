/* From sealed segments to a version in the next catalog, with every file where it must be. */
#ifndef CAIRN_SAVE_SAVE_INDEX_H
#define CAIRN_SAVE_SAVE_INDEX_H

#include "save/plan.h"
#include "save/save_state.h"

/* Make the version's table, give every site the index, and copy the segments to their partners. */
cairn_status save_index(struct save *save, struct plan *plan, cairn_error *error);

/* Local. The step of save_index() that makes the version the head of the next catalog. */
cairn_status save_add_to_catalog(struct save *save, cairn_error *error);

#endif
