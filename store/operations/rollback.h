/* A rollback moves the head to another version, in a term of its own. It deletes nothing. */
#ifndef CAIRN_OPERATIONS_ROLLBACK_H
#define CAIRN_OPERATIONS_ROLLBACK_H

#include "history/selector.h"
#include "operations/store.h"

/* Loads the version into `state` first, unless that is NULL. */
cairn_status roll_back(cairn_store *store, const struct selector *selector, cairn_state *state,
                       const cairn_load_options *options, cairn_report **report,
                       cairn_error *error);

#endif
