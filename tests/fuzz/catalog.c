/* A catalog that decodes is then searched, pruned and joined with another. */
#include "fuzz/fuzz.h"
#include "fuzz/history.h"
#include "history/catalog_encoding.h"
#include "history/lineage.h"
#include "history/terms.h"

static void change(const struct catalog *catalog) {
    struct candidate candidates[] = {{.catalog = *catalog, .confirmed = true}, {.confirmed = true}};
    const struct candidate *tips[2];
    sample_history(&candidates[1].catalog);
    REQUIRE(lineage_tips(candidates, 2, tips) >= 1);

    const struct catalog *both[] = {&candidates[0].catalog, &candidates[1].catalog};
    for (int winner = 0; winner < 2; winner++) {
        (void)catalog_outranks(both[winner], both[1 - winner]);
        merge_and_prune(&(struct merge){both, 2, NULL, both[winner], .keep_both = true});
        merge_and_prune(&(struct merge){both, 1, both[1], both[winner], .for_archive = false});
        merge_and_prune(&(struct merge){both + 1, 1, both[0], both[winner], .for_archive = true});
    }
    catalog_clear(&candidates[1].catalog);
}

static bool try_format(enum catalog_format format, const uint8_t *data, size_t size) {
    static const char *const selectors[] = {"latest", "clean", "200", "@2", "max:loss", "release"};
    struct catalog catalog = {0};
    cairn_error error;
    cairn_status status = catalog_decode(&catalog, format, data, size, &error);
    bool accepted = status != CAIRN_UNSUPPORTED && fuzz_accepted(status, CAIRN_DAMAGED, &error);
    if (accepted) {
        struct buffer encoded = {0};
        catalog_encode(&encoded, &catalog);
        if (format == CATALOG_FORMAT_2) require_same(&encoded, data, size);
        buffer_free(&encoded);
        for (size_t i = 0; i < sizeof selectors / sizeof *selectors; i++)
            REQUIRE(try_selector(selectors[i], &catalog, NULL));
        change(&catalog);
    }
    catalog_clear(&catalog);
    return accepted;
}

bool fuzz_one(const uint8_t *data, size_t size) {
    bool is_format_1 = try_format(CATALOG_FORMAT_1, data, size);
    return try_format(CATALOG_FORMAT_2, data, size) || is_format_1;
}

void fuzz_seeds(fuzz_offer *offer) {
    struct catalog catalog = {0};
    struct buffer encoded = {0};
    catalog_encode(&encoded,
                   &(struct catalog){.run = 1, .runs = &(struct commit_run){1, 0}, .run_count = 1});
    offer_buffer(offer, &encoded);
    sample_history(&catalog);
    catalog_encode(&encoded, &catalog);
    offer_buffer(offer, &encoded);
    catalog_clear(&catalog);
}
