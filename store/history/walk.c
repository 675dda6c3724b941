#include "history/walk.h"

#include "base/numbers.h"

struct walk walk_begin(const struct catalog *catalog, const struct page_source *pages,
                       bool only_line) {
    return (struct walk){catalog, pages, only_line, .highest_iteration = UINT64_MAX,
                         .next = only_line ? catalog->head : catalog_last_number(catalog)};
}

static bool wants_any(const struct walk *walk, uint64_t lowest, uint64_t highest) {
    return highest >= walk->lowest_iteration && lowest <= walk->highest_iteration;
}

/* Go on to the nearest resident version of the page, or else to the end of the page before. */
static void skip_paged(struct walk *walk) {
    const struct version *resident = catalog_at_or_before(walk->catalog, walk->next);
    uint64_t before_page = (walk->next - 1) / PAGE_VERSIONS * PAGE_VERSIONS;
    walk->next = max_u64(before_page, resident != NULL ? resident->number : 0);
}

cairn_status walk_next(struct walk *walk, const struct version **version, cairn_error *error) {
    const struct catalog *catalog = walk->catalog;
    for (*version = NULL; walk->next != 0 && *version == NULL;) {
        const struct version *found = catalog_version(catalog, walk->next);
        const struct page *page = catalog_page_of(catalog, walk->next);
        if (found == NULL && wants_any(walk, page->lowest_iteration, page->highest_iteration)) {
            cairn_status status = CAIRN_OK;
            if (page != walk->required)
                status = page_require(walk->pages, catalog, (size_t)(page - catalog->pages), error);
            if (status != CAIRN_OK) return status;
            walk->required = page;
            found = page_cache_version(walk->pages->cache, catalog, walk->next);
        }
        if (found == NULL) {
            skip_paged(walk);
            continue;
        }
        walk->next = walk->only_line ? found->parent : found->number - 1;
        if (wants_any(walk, found->iteration, found->iteration)) *version = found;
    }
    return CAIRN_OK;
}

cairn_status walk_to_number(const struct catalog *catalog, const struct page_source *pages,
                            uint64_t number, const struct version **version, cairn_error *error) {
    *version = catalog_version(catalog, number);
    const struct page *page = catalog_page_of(catalog, number);
    if (*version != NULL || page == NULL) return CAIRN_OK;
    cairn_status status = page_require(pages, catalog, (size_t)(page - catalog->pages), error);
    if (status == CAIRN_OK) *version = page_cache_version(pages->cache, catalog, number);
    return status;
}

cairn_status walk_to_id(const struct catalog *catalog, const struct page_source *pages, uint64_t id,
                        const struct version **version, cairn_error *error) {
    *version = catalog_find(catalog, id);
    if (*version != NULL) return CAIRN_OK;
    struct walk walk = walk_begin(catalog, pages, false);
    cairn_status status = CAIRN_OK;
    do {
        status = walk_next(&walk, version, error);
    } while (*version != NULL && (*version)->id != id);
    return status;
}
