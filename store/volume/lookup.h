/* Looking paths up on file systems that cache what is absent. After "no such file", an NFS or FUSE
 * client may repeat that answer for a minute, although another host has made the file. These
 * functions ask the server before they believe it.
 *
 * Those that return a number return 0 or an errno value. */
#ifndef CAIRN_VOLUME_LOOKUP_H
#define CAIRN_VOLUME_LOOKUP_H

#include <stdbool.h>
#include <sys/stat.h>

/* stat() and open() for a file, whose absolute path is given. */
int lookup_stat(const char *path, struct stat *status);
int lookup_open(const char *path, int flags, int *fd);

/* stat() for a folder, whose absence must be certain: ENOENT only if the folder above does not list
 * it either. ESTALE if that lists it, and the client still denies it. */
int lookup_folder(const char *path, struct stat *status);

/* Whether the folder that a file was in exists, and no longer lists the file. */
bool lookup_was_removed(const char *path);

#endif
