/* Writing pages of history (see history/page.h) to all sites of a tier. These calls are collective,
 * and for a writer. */
#ifndef CAIRN_SITES_PAGE_WRITER_H
#define CAIRN_SITES_PAGE_WRITER_H

#include "sites/tier.h"

/* Write the page that is due, under an id that was never used, and add it to `next`. After a
 * failure `next` is as it was, unless its arena has failed. */
cairn_status page_write_due(struct tier *tier, struct catalog *next, uint64_t id,
                            cairn_error *error);

/* Write again the catalog's page at that index, of which no site has a sound copy: from what is
 * sound in the damaged ones, or else from the archive's records. If nothing is left of it, then
 * CAIRN_DAMAGED or, with `gives_up`, it is written as lost. */
cairn_status page_write_again(struct tier *tier, const struct catalog *catalog, size_t index,
                              bool gives_up, cairn_error *error);

#endif
