/* A version's index is its layout and its table. This gets them to every rank, from whichever site
 * has a sound copy. */
#ifndef CAIRN_SITES_INDEX_H
#define CAIRN_SITES_INDEX_H

#include "model/table.h"
#include "sites/tier.h"

struct index {
    struct layout layout; /* Kept while the versions asked for share it. */
    struct table table;
};

/* These give CAIRN_DAMAGED if no visible directory has a sound copy. */

/* Replaces `bytes` with the version's table or layout, from its file or else from its page. */
cairn_status index_fetch_file(struct tier *tier, const struct version *version, struct file_id file,
                              struct buffer *bytes, cairn_error *error);
/* Replaces `table`. */
cairn_status index_fetch_table(struct tier *tier, const struct version *version,
                               struct table *table, cairn_error *error);
/* Replaces tier_index(). */
cairn_status index_fetch(struct tier *tier, const struct version *version, cairn_error *error);

#endif
