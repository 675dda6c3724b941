/* Saving from start to end, with the work that goes on after the call has returned: the rest of
 * an asynchronous save, and the archiving that follows a save. One is in flight at a time. */
#ifndef CAIRN_OPERATIONS_BACKGROUND_SAVE_H
#define CAIRN_OPERATIONS_BACKGROUND_SAVE_H

#include "operations/store.h"

/* `status` is that of the caller's checks of the arguments. Nothing may be in flight. */
cairn_status background_save_sync(cairn_store *store, cairn_status status, uint64_t iteration,
                                  const cairn_state *state, const cairn_save_options *options,
                                  cairn_error *error);
cairn_status background_save_start(cairn_store *store, cairn_status status, uint64_t iteration,
                                   const cairn_state *state, const cairn_save_options *options,
                                   cairn_error *error);

/* After a rollback, in a job that archives: a restart on empty nodes must not undo it. */
void background_save_archive_head(cairn_store *store);

/* Local. Wait until the caller's tensors are no longer needed. */
void background_save_fence(cairn_store *store);
/* Local. Wait until no other thread uses the handle. */
void background_save_join(cairn_store *store);
/* Local. Whether that would not wait. */
bool background_save_is_idle(const cairn_store *store);

/* Finish what is in flight and give its outcome. Unless the caller asked for that outcome, a
 * failure to archive is a warning: it should not cost the job its next save. */
cairn_status background_save_finish(cairn_store *store, bool asked, cairn_error *error);

#endif
