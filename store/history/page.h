/* Pages keep a long history out of the catalog, which every change writes anew.
 *
 *   page      A file with the records of PAGE_VERSIONS consecutive versions, as they were when it
 *             was written but for having no data, and with their indexes. It never changes.
 *   resident  A version whose record is in the catalog. That record overrides the page's.
 *   pinned    A version that stays resident because its page lacks some of its index.
 *
 * trim.h says which versions stay resident. Every other one has the number before its own as its
 * parent, so the catalog alone gives the shape of the whole tree. */
#ifndef CAIRN_HISTORY_PAGE_H
#define CAIRN_HISTORY_PAGE_H

#include "base/map.h"
#include "history/catalog.h"

/* A page waits for this many later versions, so that most notes and metrics are added before it is
 * written. */
enum { PAGE_DELAY = 32 };

static inline bool page_is_due(const struct catalog *catalog) {
    return catalog_last_number(catalog) >= catalog_last_paged(catalog) + PAGE_VERSIONS + PAGE_DELAY;
}

/* Whether it reaches any page. A resident version's may be one of a catalog that lost a merge. */
bool catalog_has_pages(const struct catalog *catalog);

/* The catalog's entry for the page of a version. NULL if it is in none yet. */
static inline const struct page *catalog_page_of(const struct catalog *catalog, uint64_t number) {
    bool is_paged = number >= 1 && number <= catalog_last_paged(catalog);
    return is_paged ? &catalog->pages[(number - 1) / PAGE_VERSIONS] : NULL;
}

static inline bool version_is_pinned(const struct catalog *catalog, const struct version *version) {
    return version->number <= catalog_last_paged(catalog) && version->page_digest == 0;
}

/* Make a version's presence what a page says of it. */
void version_forget_data(struct version *version);

/* A digest of the record that a page would have for the version. Never 0. */
uint64_t version_page_digest(const struct version *version);

/* Encode PAGE_VERSIONS consecutive versions. */
void page_encode(struct buffer *buffer, const struct version *versions);

/* Add the page that is due to the catalog. `is_pinned` has a flag for each of its versions. */
void catalog_add_page(struct catalog *catalog, uint64_t id, const bool *is_pinned);

/* Make a copy of one of the catalog's versions resident, unless it is. NULL when out of memory. */
struct version *catalog_recall(struct catalog *catalog, const struct version *version);

/* The records of the pages that have been read. Zero is empty. */
struct page_cache {
    struct arena arena;
    struct map places;
    struct buffer pages;             /* Of pointers to their first versions. */
    const struct page_cache *behind; /* Another that is searched too, or NULL. */
};

/* Decode the page `id`, whose versions begin at the number `first`, into the cache. CAIRN_DAMAGED
 * if it is malformed. */
cairn_status page_cache_decode(struct page_cache *cache, uint64_t id, uint64_t first,
                               const void *data, size_t size, cairn_error *error);
/* A page's versions, or NULL. */
const struct version *page_cache_find(const struct page_cache *cache, uint64_t id);
void page_cache_free(struct page_cache *cache);

/* The version from the catalog or else from the cache, which may be NULL. NULL if neither has it.
 */
const struct version *page_cache_version(const struct page_cache *cache,
                                         const struct catalog *catalog, uint64_t number);

/* Where pages come from. `fetch` puts one in the cache, as page_cache_decode() does. If the page is
 * lost, it leaves it out and succeeds. */
struct page_source {
    const struct page_cache *cache;
    cairn_status (*fetch)(void *context, uint64_t id, uint64_t first, cairn_error *error);
    void *context;
};

/* Fetch the catalog's page at that index, unless the cache has it. */
cairn_status page_require(const struct page_source *source, const struct catalog *catalog,
                          size_t index, cairn_error *error);

#endif
