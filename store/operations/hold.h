/* Holding a version, so that a reader can finish with it although a job prunes it meanwhile.
 * sites/leases.h says how. */
#ifndef CAIRN_OPERATIONS_HOLD_H
#define CAIRN_OPERATIONS_HOLD_H

#include "history/selector.h"
#include "operations/store.h"

/* Refresh, and hold the version that the selector names, which must have data. `version` is valid
 * until the next call on the store. */
cairn_status hold_selected(cairn_store *store, const struct selector *selector,
                           const struct version **version, cairn_error *error);

/* The same, with the version as a result for the caller. */
cairn_status hold_and_describe(cairn_store *store, const struct selector *selector,
                               cairn_version_info **info, cairn_error *error);

/* Local. Undo one hold of that version, if there is one. */
void hold_release(cairn_store *store, uint64_t version_id);

#endif
