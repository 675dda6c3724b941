/* Changes to the history that write no data. The arguments have been checked and agreed. */
#ifndef CAIRN_OPERATIONS_EDIT_H
#define CAIRN_OPERATIONS_EDIT_H

#include "operations/store.h"
#include "history/selector.h"

/* `state` may be NULL. */
cairn_status edit_rollback(cairn_store *store, const struct selector *selector, cairn_state *state,
                           const cairn_load_options *options, cairn_report **report,
                           cairn_error *error);
cairn_status edit_tag(cairn_store *store, const struct selector *selector, const char *name,
                      bool move, cairn_error *error);
cairn_status edit_untag(cairn_store *store, const char *name, cairn_error *error);
cairn_status edit_note(cairn_store *store, const struct selector *selector, const char *note,
                       cairn_error *error);
cairn_status edit_rules(cairn_store *store, const char *rules, cairn_error *error);
cairn_status edit_prune(cairn_store *store, const cairn_prune_options *options,
                        cairn_verdicts **verdicts, cairn_error *error);

#endif
