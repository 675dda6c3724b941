/* The writer's lock on a directory. It dies with its process, and no forked child keeps it. */
#ifndef CAIRN_VOLUME_LOCK_H
#define CAIRN_VOLUME_LOCK_H

#include "base/error.h"

struct lock;

/* Try to lock an existing directory, without waiting. `lock` is NULL if someone else has it.
 * Either way `token` is that of the holder, so ranks can tell a directory that they share from
 * one that another job is writing. */
cairn_status lock_try(const char *directory, struct lock **lock, uint64_t *token,
                      cairn_error *error);

/* NULL is allowed. */
void lock_release(struct lock *lock);

#endif
