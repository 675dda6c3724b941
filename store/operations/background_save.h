/* Running a save from start to end. A background save goes on, on a thread of its own, after its
 * call has returned. There is at most one at a time. */
#ifndef CAIRN_OPERATIONS_BACKGROUND_SAVE_H
#define CAIRN_OPERATIONS_BACKGROUND_SAVE_H

#include "operations/store.h"

/* `status` is that of the caller's checks of the arguments. No background save may be under way. */
cairn_status save_and_wait(cairn_store *store, cairn_status status, uint64_t iteration,
                           const cairn_state *state, const cairn_save_options *options,
                           cairn_error *error);
cairn_status background_save_start(cairn_store *store, cairn_status status, uint64_t iteration,
                                   const cairn_state *state, const cairn_save_options *options,
                                   cairn_error *error);

/* Local. Wait until the caller's tensors are no longer needed. */
void background_save_fence(cairn_store *store);
/* Local. Wait until no other thread uses the store. */
void background_save_join(cairn_store *store);
/* Local. Whether that would not wait. */
bool background_save_is_idle(const cairn_store *store);

/* Finish the background save, if there is one, and give its outcome. */
cairn_status background_save_finish(cairn_store *store, cairn_error *error);

#endif
