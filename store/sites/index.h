/* Getting a version's index to every rank, from whichever directory has a sound copy. */
#ifndef CAIRN_SITES_INDEX_H
#define CAIRN_SITES_INDEX_H

#include "history/catalog.h"
#include "model/table.h"

struct index {
    struct layout layout; /* Kept while the versions asked for share it. */
    struct table table;
};

/* These give CAIRN_DAMAGED if no visible directory has a sound copy. */

/* Replaces `table`. */
cairn_status index_fetch_table(cairn_store *store, const struct version *version,
                               struct table *table, cairn_error *error);
/* Into store->index. */
cairn_status index_fetch(cairn_store *store, const struct version *version, cairn_error *error);

void index_clear(struct index *index);

#endif
