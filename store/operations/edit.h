/* An edit is a change to the history that writes no data: a tag, a note, a setting, a rollback or a
 * prune. The arguments have been checked and agreed. */
#ifndef CAIRN_OPERATIONS_EDIT_H
#define CAIRN_OPERATIONS_EDIT_H

#include "history/selector.h"
#include "operations/store.h"

cairn_status edit_tag(cairn_store *store, const struct selector *selector, const char *name,
                      bool move, cairn_error *error);
cairn_status edit_untag(cairn_store *store, const char *name, cairn_error *error);
cairn_status edit_note(cairn_store *store, const struct selector *selector, const char *note,
                       cairn_error *error);
cairn_status edit_rules(cairn_store *store, const char *rules, cairn_error *error);

/* The two halves of every edit. The second commits `change->next` if `status`, which is agreed, is
 * a success, and ends the change in any case. */
cairn_status edit_begin(cairn_store *store, enum change_kind kind, struct change *change,
                        cairn_error *error);
cairn_status edit_end(cairn_store *store, struct change *change, cairn_status status,
                      cairn_error *error);

/* Local. Turn the damage of a version into the reason why an edit that keeps it as the head fails.
 */
void explain_broken_head(const struct version *head, cairn_error *error);

#endif
