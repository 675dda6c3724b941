/* Trimming keeps a catalog from growing with the number of saves. Every commit trims its catalog.
 *
 * A version that is in a page (see page.h) stays resident only if a tier keeps data of it, or if it
 * is the head, is tagged, is pinned, begins a branch, or was edited after its page was written.
 *
 * Of terms, of the lineage's runs and of removed tags, the newest MOST_REMEMBERED stay. terms.h and
 * lineage.h say what follows from that. A merge with a catalog that is older than a forgotten
 * removal brings the tag back. */
#ifndef CAIRN_HISTORY_TRIM_H
#define CAIRN_HISTORY_TRIM_H

#include "history/catalog.h"

enum { MOST_REMEMBERED = 256 };

/* Whether trimming takes the version out of the catalog. */
bool trim_removes(const struct catalog *catalog, const struct version *version);

/* Pointers to its versions become invalid. */
void catalog_trim(struct catalog *catalog);

#endif
