/* New files in one folder, which take their names together or not at all.
 *
 * Until then they have no name, so even SIGKILL leaves nothing. Where the file system cannot do
 * that they have hidden names, which SIGINT, SIGTERM and SIGHUP remove. Those signals wait while
 * the files are published. A process has one draft at a time. */
#ifndef CAIRN_SAFETENSORS_DRAFT_H
#define CAIRN_SAFETENSORS_DRAFT_H

#include "cairn.h"

struct draft;

/* In the folder of the file `path`. Close `draft` whatever the status. */
cairn_status draft_open(const char *path, struct draft **draft, cairn_error *error);

/* Give the files that are added from now on hidden names, so that other processes can write
 * them. */
void draft_share(struct draft *draft);

/* A random number, not negative, that tells this draft from others. */
int draft_id(const struct draft *draft);

/* In another process, open the file `name` of the shared draft `id`, if that is in the folder of
 * the file `path`. Returns a descriptor for close(), or -1 with errno set. */
int draft_open_shared(const char *path, int id, const char *name);

/* Add a file, whose descriptor belongs to the draft. Add last the one that readers open first:
 * its earlier form goes before any other changes, so that old and new are never read as one. */
cairn_status draft_create(struct draft *draft, const char *name, int *fd, cairn_error *error);

/* Remove a file when the others are published, unless one of them takes its name. */
cairn_status draft_retire(struct draft *draft, const char *name, cairn_error *error);

/* Durable on success. After a failure the folder is as it was. */
cairn_status draft_publish(struct draft *draft, cairn_error *error);

/* Discards what was not published. NULL is allowed. */
void draft_close(struct draft *draft);

#endif
