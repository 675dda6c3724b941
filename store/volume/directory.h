/* A directory of a file system, as a volume. directory_file.h has its files, and lock.h its lock.
 */
#ifndef CAIRN_VOLUME_DIRECTORY_H
#define CAIRN_VOLUME_DIRECTORY_H

#include "volume/volume.h"

/* volume_open() for a path. */
cairn_status directory_open(const char *path, struct volume **volume, cairn_error *error);

#endif
