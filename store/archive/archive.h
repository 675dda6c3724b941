/* Gathering versions into one directory, which is then a store of its own. It shares the source's
 * id, so that sealed files are copied as they are, but has its own line of catalogs. */
#ifndef CAIRN_ARCHIVE_ARCHIVE_H
#define CAIRN_ARCHIVE_ARCHIVE_H

#include "operations/store.h"
#include "history/selector.h"

/* With a NULL selector, every version that has data. Only rank 0 uses `path`. */
cairn_status archive_versions(cairn_store *store, const struct selector *selector, const char *path,
                              cairn_error *error);

/* The version that this handle has just saved or rolled back to, to the archive in its options. */
cairn_status archive_saved(cairn_store *store, cairn_error *error);

#endif
