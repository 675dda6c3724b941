/* Choosing a save's parent, which may be so old that it is only in a page of history. All of this
 * is collective, and gives an agreed status. */
#ifndef CAIRN_SAVE_PARENT_H
#define CAIRN_SAVE_PARENT_H

#include "save/save_state.h"

/* Before the change begins: fail if the save would be refused for its parent. */
cairn_status parent_check(const struct save *save, cairn_error *error);

/* Set the save's parent, and make it resident in the next catalog. */
cairn_status parent_choose(struct save *save, cairn_error *error);

/* The same after a lost race, when the parent stays what it was but may have another number. */
cairn_status parent_find_again(struct save *save, cairn_error *error);

#endif
