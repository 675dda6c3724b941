/* A catalog that decodes is then searched, pruned and joined with another. */
#include "fuzz/fuzz.h"
#include "fuzz/history.h"
#include "history/lineage.h"
#include "history/retention.h"

static void require_decodes(const struct catalog *catalog) {
    struct buffer encoded = {0};
    struct catalog decoded = {0};
    cairn_error error;
    catalog_encode(&encoded, catalog);
    REQUIRE(catalog_decode(&decoded, encoded.data, encoded.size, &error) == CAIRN_OK);
    catalog_clear(&decoded);
    buffer_free(&encoded);
}

static void change(const struct catalog *catalog) {
    struct candidate candidates[] = {{.catalog = *catalog, .confirmed = true}, {.confirmed = true}};
    sample_history(&candidates[1].catalog);
    struct choice choice = lineage_choose(candidates, 2);
    REQUIRE(choice.chosen < 2 && choice.rival < 2);

    for (int kept = 0; kept < 2; kept++) {
        struct catalog next = {0};
        cairn_error error;
        catalog_derive(&next, &candidates[kept].catalog, 3);
        lineage_merge(&next, &candidates[1 - kept].catalog);
        bool head_had_data = catalog_head(&next)->has_data;
        (void)retention_apply(&next.retention, &next, &error);
        REQUIRE(catalog_head(&next)->has_data == head_had_data);
        require_decodes(&next);
        catalog_clear(&next);
    }
    catalog_clear(&candidates[1].catalog);
}

bool fuzz_one(const uint8_t *data, size_t size) {
    static const char *const selectors[] = {"latest", "clean", "200", "@2", "max:loss", "release"};
    struct catalog catalog = {0};
    cairn_error error;
    bool accepted =
        fuzz_accepted(catalog_decode(&catalog, data, size, &error), CAIRN_DAMAGED, &error);
    if (accepted) {
        struct buffer encoded = {0};
        catalog_encode(&encoded, &catalog);
        require_same(&encoded, data, size);
        for (size_t i = 0; i < sizeof selectors / sizeof *selectors; i++)
            REQUIRE(try_selector(selectors[i], &catalog));
        change(&catalog);
    }
    catalog_clear(&catalog);
    return accepted;
}

void fuzz_seeds(fuzz_offer *offer) {
    struct catalog catalog = {0};
    struct buffer encoded = {0};
    catalog_encode(&encoded, &(struct catalog){.id = 1});
    offer_buffer(offer, &encoded);
    sample_history(&catalog);
    catalog_encode(&encoded, &catalog);
    offer_buffer(offer, &encoded);
    catalog_clear(&catalog);
}
