/* Writing a workload that has extra tensors (see model/thinning.h), as one write job for each of
 * the rank's two slots. All of it is local. */
#ifndef CAIRN_SAVE_EXTRA_SLOT_H
#define CAIRN_SAVE_EXTRA_SLOT_H

#include "save/write_job.h"

/* Like write_segments() for `own`, which has the whole workload and the callback. The tasks of
 * extra tensors are written by `extra`. */
cairn_status write_both_slots(const struct layout *layout, struct write_job *own,
                              struct write_job *extra, cairn_error *error);

#endif
