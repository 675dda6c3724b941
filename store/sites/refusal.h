/* Messages for directories that cannot be used together. All of it is local. */
#ifndef CAIRN_SITES_REFUSAL_H
#define CAIRN_SITES_REFUSAL_H

#include "sites/tier_private.h"

/* Append "PATH" or, in a job of several ranks, "PATH on rank N". */
void name_site(const struct tier *tier, size_t site, cairn_error *error);

/* CAIRN_NOT_A_STORE, naming the two sites. */
cairn_status refuse_different_stores(const struct tier *tier, size_t a, size_t b,
                                     cairn_error *error);

/* CAIRN_DIVERGED, with each side's head and directories, and a command that settles it. */
cairn_status refuse_fork(const struct tier *tier, const struct belief *belief,
                         const struct candidate *const *sides, size_t count, cairn_error *error);

#endif
