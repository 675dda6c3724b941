/* New files in one folder, which take their names together or not at all.
 *
 * Until then they have no name, so even SIGKILL leaves nothing. Where the file system cannot do
 * that they have hidden names, which SIGINT, SIGTERM and SIGHUP remove. Those signals wait while
 * the files are published. A process has one staging at a time. */
#ifndef CAIRN_SAFETENSORS_STAGING_H
#define CAIRN_SAFETENSORS_STAGING_H

#include "cairn.h"

struct staging;

/* `folder` is empty or ends in a slash, and is borrowed. Close `staging` whatever the status. */
cairn_status staging_open(const char *folder, struct staging **staging, cairn_error *error);

/* Add a file, whose descriptor belongs to the staging. Add last the one that readers open first:
 * its earlier form goes before any other changes, so that old and new are never read as one. */
cairn_status staging_create(struct staging *staging, const char *name, int *fd, cairn_error *error);

/* Remove a file when the others are published, unless one of them takes its name. */
cairn_status staging_retire(struct staging *staging, const char *name, cairn_error *error);

/* Durable on success. After a failure the folder is as it was. */
cairn_status staging_publish(struct staging *staging, cairn_error *error);

/* Discards what was not published. NULL is allowed. */
void staging_close(struct staging *staging);

#endif
