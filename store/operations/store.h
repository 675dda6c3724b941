/* An open store is made of a few parts, each of which is opaque outside its own folder. Only the
 * operations and the public functions see them all. */
#ifndef CAIRN_OPERATIONS_STORE_H
#define CAIRN_OPERATIONS_STORE_H

#include "save/save.h"

struct cairn_store {
    struct handle *handle;
    struct tier *nodes;
    struct archive *archive; /* NULL if the options name none. */
    struct committer *committer;
    struct saver *saver;
    struct background_save *background; /* NULL unless one is under way. */
    double followed_at; /* When a follower last read the catalogs, by seconds_monotonic(). */
};

/* `status` is that of the caller's checks of the arguments. A failure releases `table`. */
cairn_status store_open(cairn_status status, const cairn_group *table, const char *path,
                        const cairn_options *options, cairn_store **store, cairn_error *error);

/* Read the catalogs of the archive and the nodes again. */
cairn_status store_refresh(cairn_store *store, cairn_error *error);

/* Local. CAIRN_NOT_FOUND, saying so, if only the archive has the version's data. */
cairn_status require_on_nodes(const struct version *version, cairn_error *error);

/* Local. No background save may be under way. */
void store_close(cairn_store *store);

#endif
