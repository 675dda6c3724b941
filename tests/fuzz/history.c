#include "fuzz/history.h"

#include <math.h>

#include "fuzz/fuzz.h"
#include "history/catalog_encoding.h"
#include "history/lineage.h"
#include "history/retention.h"
#include "history/selector.h"
#include "history/terms.h"
#include "history/trim.h"

void sample_history(struct catalog *catalog) {
    static uint64_t directories[] = {11, 12};
    static const uint64_t parents[] = {0, 1, 2, 2, 4};
    *catalog = (struct catalog){.directories = directories, .directory_count = 2};
    lineage_advance(catalog, 1, 0);
    lineage_advance(catalog, 2, 1);
    catalog_begin_term(catalog, 7, false);
    for (uint64_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        cairn_metric loss = {"loss", i == 3 ? NAN : 1.0 / (double)(i + 1)};
        struct version version = {.parent = parents[i],
                                  .iteration = 100 * (parents[i] + 1),
                                  .id = 20 + i,
                                  .ranks = 2,
                                  .copies = 2,
                                  .data = {i > 0 ? DATA_WHOLE : DATA_PRUNED, (enum presence)i},
                                  .clean = i != 4,
                                  .note = i == 2 ? "a note" : NULL,
                                  .metrics = &loss,
                                  .metric_count = 1};
        catalog_move_head(catalog, catalog_append(catalog, &version));
    }
    catalog_set_metric(catalog, 2, (cairn_metric){"accuracy", 0.5});
    catalog->saved_on = "node";
    catalog_set_tag(catalog, "release", 3);
    catalog_set_retention(
        catalog, OWN_TIER,
        &(cairn_retention){sizeof(cairn_retention), 1, 200, 1, "min:loss", 2, "model"});
    catalog->rules = "drop module";
    REQUIRE(!catalog->arena.failed);
}

static void check_answer(const struct selector *selector, const struct catalog *catalog,
                         const struct version *version) {
    if (selector->kind == SELECT_LATEST && !catalog->is_archive && !selector->only_full)
        REQUIRE(version->number == catalog->head);
    if (selector->kind == SELECT_CLEAN) REQUIRE(version->clean);
    if (selector->kind == SELECT_ITERATION) REQUIRE(version->iteration == selector->number);
    if (selector->kind == SELECT_NUMBER) REQUIRE(version->number == selector->number);
    if (selector->kind == SELECT_MIN || selector->kind == SELECT_MAX)
        REQUIRE(!isnan(version_metric(version, selector->name)->value));
}

cairn_status fetch_nothing(void *context, uint64_t id, uint64_t first, cairn_error *error) {
    (void)context;
    (void)id;
    (void)first;
    (void)error;
    return CAIRN_OK;
}

bool try_selector(const char *text, const struct catalog *catalog, const struct page_cache *cache) {
    struct page_source pages = {cache, fetch_nothing, NULL};
    struct selector selector;
    cairn_error error;
    if (!fuzz_accepted(selector_parse(text, &selector, &error), CAIRN_INVALID, &error))
        return false;
    for (int needs_data = 0; needs_data <= 1; needs_data++) {
        const struct version *version = NULL;
        cairn_status status =
            selector_resolve(&selector, catalog, &pages, needs_data, &version, &error);
        if (!fuzz_accepted(status, catalog->head ? CAIRN_NOT_FOUND : CAIRN_EMPTY, &error)) continue;
        REQUIRE(version_is_kept(version) || !needs_data);
        REQUIRE(version == page_cache_version(cache, catalog, version->number));
        check_answer(&selector, catalog, version);
    }
    return true;
}

static void require_decodes(const struct catalog *catalog) {
    struct buffer encoded = {0};
    struct catalog decoded = {0};
    cairn_error error;
    catalog_encode(&encoded, catalog);
    REQUIRE(catalog_decode(&decoded, CATALOG_FORMAT_2, encoded.data, encoded.size, &error) ==
            CAIRN_OK);
    catalog_clear(&decoded);
    buffer_free(&encoded);
}

void merge_and_prune(const struct merge *merge) {
    struct catalog next = {0};
    cairn_error error;
    catalog_merge(&next, merge);
    bool head_was_whole = version_is_whole(catalog_head(&next));
    (void)retention_apply(&next.retention[OWN_TIER], &next, &error);
    REQUIRE(version_is_whole(catalog_head(&next)) == head_was_whole);
    REQUIRE(catalog_follows(&next, merge->winner));
    catalog_trim(&next);
    require_decodes(&next);
    catalog_clear(&next);
}
