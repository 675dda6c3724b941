/* Reading pages of history (see history/page.h) from a tier's sites. Every site has every page. One
 * that came from the archive has only its records, since indexes stay there. */
#ifndef CAIRN_SITES_PAGES_H
#define CAIRN_SITES_PAGES_H

#include "history/selector.h"
#include "sites/tier.h"

/* Collective. Replace `bytes` with one of a page's documents or, if that is NULL, with its records,
 * from whichever site has them sound. CAIRN_DAMAGED if none does. */
cairn_status pages_fetch(struct tier *tier, uint64_t page, const struct file_id *document,
                         struct buffer *bytes, cairn_error *error);

/* A collective source, which asks the sites and then the archive, and warns of a page that is lost.
 * What it has read stays in the tier. */
struct page_source tier_pages(struct tier *tier);

/* Collective. selector_resolve() with that source. */
cairn_status tier_select(struct tier *tier, const struct catalog *catalog,
                         const struct selector *selector, bool needs_data,
                         const struct version **version, cairn_error *error);

/* Collective. catalog_recall(), after which `version` is the resident one. */
cairn_status pages_recall(struct tier *tier, struct catalog *catalog,
                          const struct version **version, cairn_error *error);

/* Collective. If some rank cannot read the catalog's pages by itself, as on a new node, give all of
 * them to every rank. */
cairn_status pages_share(struct tier *tier, cairn_error *error);

/* A source for one rank alone, which reads its own directories and the archive. */
struct local_pages {
    struct page_source source;
    struct page_cache cache;
    const struct tier *tier;
};
void local_pages_begin(struct local_pages *pages, const struct tier *tier);
void local_pages_end(struct local_pages *pages);

#endif
