/* A save, in the four stages that an asynchronous one may run on different threads. Each stage does
 * nothing if an earlier one failed, and all must be called.
 *
 * The saver is the part of an open store that lasts from one save to the next. */
#ifndef CAIRN_SAVE_SAVE_H
#define CAIRN_SAVE_SAVE_H

#include "archive/archive.h"
#include "save/save_state.h"

struct saver;

/* Local. `archive` may be NULL. NULL when out of memory. */
struct saver *saver_new(struct committer *committer, struct archive *archive);
void saver_free(struct saver *saver);
/* The id of the last version that it committed, or 0. */
uint64_t saver_last_id(const struct saver *saver);
/* Ahead of any save, plan the layout of `state` and get the memory for a snapshot of it. `status`
 * is that of the caller's checks of the arguments. */
cairn_status saver_warm_up(struct saver *saver, cairn_status status, const cairn_state *state,
                           cairn_error *error);

/* Local, on the caller's thread. `status` is that of the caller's checks of the arguments. */
void save_begin(struct save *save, struct saver *saver, cairn_status status, uint64_t iteration,
                const cairn_state *state, const cairn_save_options *options,
                const cairn_error *error);

/* Agree on the call. All ranks know after this whether the save goes ahead. */
void save_agree(struct save *save);
/* Plan and lock. */
void save_prepare(struct save *save);
/* Local. Write this rank's segments. */
void save_write(struct save *save);
/* Index, copy, publish, collect and unlock, and free what the save holds. */
cairn_status save_commit(struct save *save, cairn_error *error);

#endif
