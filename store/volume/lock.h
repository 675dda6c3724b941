/* The writer's lock on a directory. It ends with its process, and no forked child keeps it. */
#ifndef CAIRN_VOLUME_LOCK_H
#define CAIRN_VOLUME_LOCK_H

#include "volume/volume.h"

/* volume_try_lock() on the file `path`, in the directory with the identity `directory`. Returns 0
 * or an errno value. */
int lock_try(const char *path, uint64_t directory, struct volume_lock **lock, uint64_t *token);
void lock_release(struct volume_lock *lock);

#endif
