#include "fuzz/history.h"

#include <math.h>

#include "fuzz/fuzz.h"
#include "history/lineage.h"
#include "history/selector.h"
#include "history/terms.h"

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
    REQUIRE(version == catalog_version(catalog, version->number));
    if (selector->kind == SELECT_LATEST && !catalog->is_archive && !selector->only_full)
        REQUIRE(version->number == catalog->head);
    if (selector->kind == SELECT_CLEAN) REQUIRE(version->clean);
    if (selector->kind == SELECT_ITERATION) REQUIRE(version->iteration == selector->number);
    if (selector->kind == SELECT_NUMBER) REQUIRE(version->number == selector->number);
    if (selector->kind == SELECT_MIN || selector->kind == SELECT_MAX)
        REQUIRE(!isnan(version_metric(version, selector->name)->value));
}

bool try_selector(const char *text, const struct catalog *catalog) {
    struct selector selector;
    cairn_error error;
    if (!fuzz_accepted(selector_parse(text, &selector, &error), CAIRN_INVALID, &error))
        return false;
    for (int needs_data = 0; needs_data <= 1; needs_data++) {
        const struct version *version = NULL;
        cairn_status status = selector_resolve(&selector, catalog, needs_data, &version, &error);
        if (!fuzz_accepted(status, catalog->head ? CAIRN_NOT_FOUND : CAIRN_EMPTY, &error)) continue;
        REQUIRE(version_is_kept(version) || !needs_data);
        check_answer(&selector, catalog, version);
    }
    return true;
}
