#include "history/page.h"

#include "base/numbers.h"
#include "history/catalog_encoding.h"

bool catalog_has_pages(const struct catalog *catalog) {
    bool has = catalog->page_count > 0;
    for (size_t i = 0; i < catalog->version_count && !has; i++)
        has = catalog->versions[i].page != 0;
    return has;
}

void version_forget_data(struct version *version) {
    for (int tier = 0; tier < TIERS; tier++) {
        version->data[tier] = DATA_PRUNED;
        version->thinned[tier] = false;
    }
}

static void put_record(struct buffer *buffer, const struct version *version) {
    struct version record = *version;
    version_forget_data(&record);
    put_version(buffer, &record);
}

/* Out of memory, it is a number that no record is likely to have: the version then stays. */
uint64_t version_page_digest(const struct version *version) {
    struct buffer record = {0};
    put_record(&record, version);
    uint64_t digest = record.failed ? 0 : hash_bytes(record.data, record.size).low;
    buffer_free(&record);
    return max_u64(digest, 1);
}

void page_encode(struct buffer *buffer, const struct version *versions) {
    put_u64(buffer, versions[0].number);
    for (size_t i = 0; i < PAGE_VERSIONS; i++) put_record(buffer, &versions[i]);
}

void catalog_add_page(struct catalog *catalog, uint64_t id, const bool *is_pinned) {
    struct version *versions = catalog_version(catalog, catalog_last_paged(catalog) + 1);
    struct page *pages =
        arena_extend(&catalog->arena, catalog->pages, catalog->page_count, 1, sizeof *pages);
    if (pages == NULL) return;
    struct page page = {id, .lowest_iteration = UINT64_MAX, .clean = true};
    for (size_t i = 0; i < PAGE_VERSIONS; i++) {
        struct version *version = &versions[i];
        page.lowest_iteration = min_u64(page.lowest_iteration, version->iteration);
        page.highest_iteration = max_u64(page.highest_iteration, version->iteration);
        page.clean &= version->clean;
        version->page = id;
        version->page_digest = is_pinned[i] ? 0 : version_page_digest(version);
    }
    pages[catalog->page_count++] = page;
    catalog->pages = pages;
}

struct version *catalog_recall(struct catalog *catalog, const struct version *version) {
    struct version *resident = catalog_version(catalog, version->number);
    if (resident != NULL) return resident;
    resident = catalog_insert(catalog, version);
    if (resident != NULL) resident->page_digest = version_page_digest(version);
    return resident;
}

cairn_status page_cache_decode(struct page_cache *cache, uint64_t id, uint64_t first,
                               const void *data, size_t size, cairn_error *error) {
    struct reader reader = reader_of(data, size);
    reader_require(&reader, get_u64(&reader) == first);
    struct version *versions = arena_new(&cache->arena, struct version, PAGE_VERSIONS);
    for (size_t i = 0; i < PAGE_VERSIONS && !cache->arena.failed && !reader.failed; i++) {
        struct version *version = &versions[i];
        version->number = first + i;
        version->page = id;
        get_version(&reader, CATALOG_FORMAT_2, &cache->arena, version);
        for (int tier = 0; tier < TIERS; tier++)
            reader_require(&reader, version->data[tier] == DATA_PRUNED && !version->thinned[tier]);
    }
    if (cache->arena.failed) return fail_memory(error);
    if (!reader_is_done(&reader)) return fail(error, CAIRN_DAMAGED, "the page is malformed");
    size_t place = buffer_count(&cache->pages, struct version *);
    put_bytes(&cache->pages, &versions, sizeof(struct version *));
    bool fits = !cache->pages.failed && map_put(&cache->places, &id, sizeof id, place);
    return fits ? CAIRN_OK : fail_memory(error);
}

const struct version *page_cache_find(const struct page_cache *cache, uint64_t id) {
    for (; cache != NULL; cache = cache->behind) {
        size_t place = map_get(&cache->places, &id, sizeof id);
        if (place != MAP_ABSENT) return buffer_items(&cache->pages, struct version *)[place];
    }
    return NULL;
}

void page_cache_free(struct page_cache *cache) {
    arena_free(&cache->arena);
    map_free(&cache->places);
    buffer_free(&cache->pages);
    *cache = (struct page_cache){0};
}

const struct version *page_cache_version(const struct page_cache *cache,
                                         const struct catalog *catalog, uint64_t number) {
    const struct version *resident = catalog_version(catalog, number);
    const struct page *page = catalog_page_of(catalog, number);
    if (resident != NULL || page == NULL) return resident;
    const struct version *versions = page_cache_find(cache, page->id);
    if (versions == NULL) return NULL;
    /* A page that does not fit the catalog must not make a walk of the tree go astray. */
    const struct version *version = &versions[(number - 1) % PAGE_VERSIONS];
    return version->number == number && version->parent == number - 1 ? version : NULL;
}

cairn_status page_require(const struct page_source *source, const struct catalog *catalog,
                          size_t index, cairn_error *error) {
    uint64_t id = catalog->pages[index].id;
    if (page_cache_find(source->cache, id) != NULL) return CAIRN_OK;
    return source->fetch(source->context, id, index * PAGE_VERSIONS + 1, error);
}
