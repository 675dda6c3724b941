/* Gathering versions into one directory, which is then a store of its own. It shares the source's
 * id, so that sealed files are copied as they are, but has its own line of catalogs. */
#ifndef CAIRN_ARCHIVE_ARCHIVE_H
#define CAIRN_ARCHIVE_ARCHIVE_H

#include "history/selector.h"
#include "sites/tier.h"

/* With a NULL selector, every version that has data. Only rank 0 uses `path`. */
cairn_status archive_versions(struct tier *tier, const struct selector *selector, const char *path,
                              cairn_error *error);

#endif
