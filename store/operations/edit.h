/* An edit is a change to the history that writes no data: a tag, a note, a metric, a setting, a
 * rollback, a drop or a prune. The arguments have been checked and agreed. */
#ifndef CAIRN_OPERATIONS_EDIT_H
#define CAIRN_OPERATIONS_EDIT_H

#include "history/selector.h"
#include "operations/store.h"

cairn_status edit_tag(cairn_store *store, const struct selector *selector, const char *name,
                      bool move, cairn_error *error);
cairn_status edit_untag(cairn_store *store, const char *name, cairn_error *error);
cairn_status edit_note(cairn_store *store, const struct selector *selector, const char *note,
                       cairn_error *error);
/* Takes rank 0's metrics. */
cairn_status edit_metrics(cairn_store *store, const struct selector *selector,
                          const cairn_metric *metrics, size_t count, cairn_error *error);
cairn_status edit_rules(cairn_store *store, const char *rules, cairn_error *error);

/* Changes `change->next`, and returns an agreed status. It is called again after a lost race. */
typedef cairn_status (*edit_function)(cairn_store *store, struct change *change, void *context,
                                      cairn_error *error);

/* Begin a change of which the given fields are set, make the edit, commit it and end the change. */
cairn_status edit_run(cairn_store *store, struct change *change, edit_function edit, void *context,
                      cairn_error *error);

/* Make the same edit to a copy of the catalog, which is then thrown away. It gets a change of which
 * only `next` is set. */
cairn_status edit_dry_run(cairn_store *store, edit_function edit, void *context,
                          cairn_error *error);

/* Whether a selector means what its caller meant although another writer has moved the head. */
static inline bool names_own_version(const struct selector *selector) {
    return selector->kind != SELECT_LATEST;
}

/* Local. Turn the damage of a version into the reason why an edit that keeps it as the head fails.
 */
void explain_broken_head(const struct version *head, cairn_error *error);

/* Find a version for an edit, and make it resident in the next catalog. */
cairn_status edit_select(cairn_store *store, struct change *change, const struct selector *selector,
                         bool needs_data, const struct version **version, cairn_error *error);

#endif
