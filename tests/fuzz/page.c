/* A page that decodes is put under a catalog, which is then walked, searched and merged. */
#include "fuzz/fuzz.h"
#include "fuzz/history.h"
#include "history/merge.h"
#include "history/terms.h"
#include "history/trim.h"
#include "history/walk.h"

enum { PAGE_ID = 99, VERSIONS = PAGE_VERSIONS + PAGE_DELAY };

/* The sample, and enough pruned versions after it for a page. */
static void long_history(struct catalog *catalog) {
    sample_history(catalog);
    while (!page_is_due(catalog)) {
        struct version version = {.parent = catalog->head,
                                  .iteration = 1000 + catalog->head,
                                  .id = 1000 + catalog->head,
                                  .copies = 1,
                                  .data = {DATA_PRUNED}};
        catalog_move_head(catalog, catalog_append(catalog, &version));
    }
}

static void walk_through(const struct catalog *catalog, const struct page_source *pages) {
    for (int only_line = 0; only_line <= 1; only_line++) {
        struct walk walk = walk_begin(catalog, pages, only_line);
        const struct version *version = NULL;
        cairn_error error;
        for (uint64_t above = VERSIONS + 1; above > 0;) {
            REQUIRE(walk_next(&walk, &version, &error) == CAIRN_OK);
            uint64_t number = version != NULL ? version->number : 0;
            REQUIRE(number < above);
            above = number;
        }
    }
}

static void use(const struct page_cache *cache) {
    static const char *const selectors[] = {"1010", "@9", "id:00000000000003f2", "@2"};
    struct page_source pages = {cache, fetch_nothing, NULL};
    struct catalog paged = {0};
    struct catalog plain = {0};
    long_history(&paged);
    long_history(&plain);
    catalog_add_page(&paged, PAGE_ID, (bool[PAGE_VERSIONS]){0});
    catalog_trim(&paged);
    walk_through(&paged, &pages);
    for (size_t i = 0; i < sizeof selectors / sizeof *selectors; i++)
        REQUIRE(try_selector(selectors[i], &paged, cache));

    const struct catalog *both[] = {&paged, &plain};
    for (int winner = 0; winner < 2; winner++)
        merge_and_prune(&(struct merge){both, 2, NULL, both[winner], .pages = cache});
    catalog_clear(&plain);
    catalog_clear(&paged);
}

bool fuzz_one(const uint8_t *data, size_t size) {
    struct page_cache cache = {0};
    cairn_error error;
    cairn_status status = page_cache_decode(&cache, PAGE_ID, 1, data, size, &error);
    bool accepted = fuzz_accepted(status, CAIRN_DAMAGED, &error);
    if (accepted) {
        struct buffer encoded = {0};
        page_encode(&encoded, page_cache_find(&cache, PAGE_ID));
        require_same(&encoded, data, size);
        use(&cache);
    }
    page_cache_free(&cache);
    return accepted;
}

void fuzz_seeds(fuzz_offer *offer) {
    struct catalog catalog = {0};
    struct buffer encoded = {0};
    long_history(&catalog);
    page_encode(&encoded, catalog.versions);
    offer_buffer(offer, &encoded);
    catalog_clear(&catalog);
}
