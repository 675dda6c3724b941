/* A draft is a set of new files in one folder. Publishing it gives them their final names, all of
 * them or none.
 *
 * Until then they have no name (O_TMPFILE), so even SIGKILL leaves nothing behind. Where the file
 * system lacks that, they have hidden names, which are removed on SIGINT, SIGTERM and SIGHUP. Those
 * signals are deferred during publishing. A process has one draft at a time. */
#ifndef CAIRN_SAFETENSORS_DRAFT_H
#define CAIRN_SAFETENSORS_DRAFT_H

#include "cairn.h"

struct draft;

/* Begin a draft in the folder of the file `path`. Close it also after a failure. */
cairn_status draft_open(const char *path, struct draft **draft, cairn_error *error);

/* Give the files that are added from now on hidden names, so that other processes can write
 * them. */
void draft_share(struct draft *draft);

/* A random number, not negative, that tells this draft from others. */
int draft_id(const struct draft *draft);

/* In another process, open the file `name` of the shared draft `id`, if that is in the folder of
 * the file `path`. Returns a descriptor for close(), or -1 with errno set. */
int draft_open_shared(const char *path, int id, const char *name);

/* Add a file. The draft owns its descriptor. Add last the file that readers open first, such as an
 * index: its old version is removed before any other file changes, so no reader mixes old and new
 * files. */
cairn_status draft_create(struct draft *draft, const char *name, int *fd, cairn_error *error);

/* Remove a file when the others are published, unless one of them takes its name. */
cairn_status draft_retire(struct draft *draft, const char *name, cairn_error *error);

/* Give the files their names. Durable on success. After a failure the folder is as it was. */
cairn_status draft_publish(struct draft *draft, cairn_error *error);

/* Discards what was not published. NULL is allowed. */
void draft_close(struct draft *draft);

#endif
