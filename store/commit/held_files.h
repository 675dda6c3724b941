/* A held file is one that a reader's hold covers (see sites/leases.h): the index of the version
 * that it holds, and the segments that the index names. */
#ifndef CAIRN_COMMIT_HELD_FILES_H
#define CAIRN_COMMIT_HELD_FILES_H

#include "format/store_files.h"
#include "sites/tier.h"

/* Local. Move the files that are held in `volume` to the front, and return how many they are. */
size_t held_files_first(const struct tier *tier, struct volume *volume, struct listed_file *files,
                        size_t count);

#endif
