/* Terms, and merging the catalogs of several directories and of the archive. */
#include "history/merge.h"

#include <ctype.h>

#include "history/terms.h"
#include "support/support.h"

/* A capital begins a term, and a small letter saves a version of that id, ten iterations on. "!"
 * and a letter roll back to that version, in a term of its own. */
static struct catalog history(const char *steps) {
    struct catalog catalog = {.store = {1, 1}};
    for (const char *step = steps; *step != '\0'; step++) {
        if (*step == '!') {
            step++;
            catalog_begin_term(&catalog, 1000 + (uint64_t)*step, true);
            catalog_move_head(&catalog, catalog_find(&catalog, (uint64_t)*step)->number);
        } else if (isupper(*step)) {
            catalog_begin_term(&catalog, (uint64_t)*step, false);
        } else {
            struct version saved = {
                .id = (uint64_t)*step,
                .parent = catalog.head,
                .data = {DATA_WHOLE},
                .iteration = catalog.head != 0 ? catalog_head(&catalog)->iteration + 10 : 10};
            catalog_move_head(&catalog, catalog_append(&catalog, &saved));
        }
    }
    return catalog;
}

static bool holds(bool (*relation)(const struct catalog *, const struct catalog *),
                  const char *left, const char *right) {
    struct catalog a = history(left);
    struct catalog b = history(right);
    bool result = relation(&a, &b);
    catalog_clear(&a);
    catalog_clear(&b);
    return result;
}

/* Each version as "id<parent". */
static test_text tree(const struct catalog *catalog) {
    test_text text = {""};
    for (size_t i = 0; i < catalog->version_count; i++) {
        test_append(&text, test_format("%c<%d", (int)catalog->versions[i].id,
                                       (int)catalog->versions[i].parent)
                               .text);
    }
    return text;
}

static void a_catalog_follows_the_positions_that_it_passed_through(void **unused) {
    (void)unused;
    CHECK(holds(catalog_follows, "Aab", "Aab") && holds(catalog_follows, "AabBc", "Aa"));
    CHECK(holds(catalog_follows, "AabBc", "AabB") && holds(catalog_follows, "Aa", ""));
    CHECK(!holds(catalog_follows, "Aabc", "AabB") && !holds(catalog_follows, "AaBc", "Aab"));
    CHECK(!holds(catalog_follows, "Aabc", "Aab!a"));
}

static void a_rollback_outranks_a_higher_iteration(void **unused) {
    (void)unused;
    CHECK(holds(catalog_outranks, "Aab!a", "Aabcd") && !holds(catalog_outranks, "Aabcd", "Aab!a"));
    CHECK(holds(catalog_outranks, "Aab!aBcd", "Aab!aCe") &&
          !holds(catalog_outranks, "Aab!aCe", "Aab!aBcd"));
}

static void a_repair_keeps_the_head_and_all_that_the_other_side_has(void **unused) {
    (void)unused;
    struct catalog kept = history("AbBcd");
    struct catalog other = history("AbCefg");
    catalog_set_tag(&kept, "both", 2);
    catalog_set_tag(&other, "both", 3);
    catalog_set_tag(&other, "theirs", 4);
    catalog_set_note(&kept, 1, "ours");
    catalog_set_note(&other, 1, "theirs");
    kept.versions[0].data[OWN_TIER] = DATA_PRUNED;
    struct catalog merged = {0};
    catalog_merge(&merged, &(struct merge){(const struct catalog *[]){&kept, &other}, 2, NULL,
                                           &kept, .keep_both = true});
    CHECK_STRING(tree(&merged).text, "b<0 c<1 d<2 e<1 f<4 g<5");
    CHECK_EQUAL(merged.head, 3);
    CHECK(catalog_tag(&merged, "both")->version == 2 &&
          catalog_tag(&merged, "both-5")->version == 5);
    CHECK_EQUAL(catalog_tag(&merged, "theirs")->version, 6);
    CHECK_STRING(merged.versions[0].note, "ours\ntheirs");
    CHECK(version_is_whole(&merged.versions[0]));
    catalog_clear(&merged);
    catalog_clear(&kept);
    catalog_clear(&other);
}

static void old_nodes_become_a_branch_and_undo_no_edit(void **unused) {
    (void)unused;
    struct catalog nodes = history("Aabx");
    struct catalog archive = history("AabBc");
    archive.is_archive = true;
    archive.versions[2].data[OTHER_TIER] = DATA_WHOLE;
    catalog_set_tag(&nodes, "old", 1);
    catalog_set_tag(&archive, "old", 1);
    catalog_set_tag(&archive, "old", 0);
    catalog_set_tag(&nodes, "late", 3);
    catalog_set_retention(&archive, OTHER_TIER, OPTIONS(cairn_retention, .keep_last = 2));
    catalog_set_retention(&archive, OWN_TIER, OPTIONS(cairn_retention, .keep_last = 9));
    struct catalog merged = {0};
    catalog_merge(&merged, &(struct merge){(const struct catalog *[]){&nodes}, 1, &archive,
                                           .winner = &archive});
    CHECK_STRING(tree(&merged).text, "a<0 b<1 c<2 x<2");
    CHECK(catalog_head(&merged)->id == 'c' && catalog_follows(&merged, &archive));
    CHECK(catalog_tag(&merged, "old") == NULL && catalog_tag(&merged, "late")->version == 4);
    CHECK(merged.retention[OWN_TIER].keep_last == 2 && merged.retention[OTHER_TIER].keep_last == 9);
    CHECK(merged.versions[2].data[OWN_TIER] == DATA_MISSING &&
          merged.versions[2].data[OTHER_TIER] == DATA_WHOLE);
    CHECK(version_is_whole(&merged.versions[3]) &&
          merged.versions[3].data[OTHER_TIER] == DATA_NONE);
    catalog_clear(&merged);
    catalog_clear(&nodes);
    catalog_clear(&archive);
}

static void metrics_merge_one_by_one_and_a_drop_stays(void **unused) {
    (void)unused;
    struct catalog nodes = history("Aab");
    catalog_set_metric(&nodes, 1, (cairn_metric){"accuracy", 0.5});
    struct catalog archive = {0};
    catalog_copy(&archive, &nodes);
    archive.is_archive = true;
    catalog_set_metric(&archive, 1, (cairn_metric){"accuracy", 0.75});
    archive.versions[0].dropped = true;
    catalog_set_metric(&nodes, 2, (cairn_metric){"recall", 1});
    catalog_set_metric(&nodes, 1, (cairn_metric){"recall", 0.25});
    struct catalog merged = {0};
    catalog_merge(&merged, &(struct merge){(const struct catalog *[]){&nodes}, 1, &archive,
                                           .winner = &nodes});
    catalog_clear(&nodes);
    catalog_clear(&archive);
    CHECK_EQUAL(merged.versions[0].metric_count, 2);
    CHECK(version_metric(&merged.versions[0], "accuracy")->value == 0.75);
    CHECK(version_metric(&merged.versions[0], "recall")->value == 0.25);
    CHECK(merged.versions[0].dropped && !merged.versions[1].dropped);
    catalog_clear(&merged);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_catalog_follows_the_positions_that_it_passed_through),
        cmocka_unit_test(a_rollback_outranks_a_higher_iteration),
        cmocka_unit_test(a_repair_keeps_the_head_and_all_that_the_other_side_has),
        cmocka_unit_test(old_nodes_become_a_branch_and_undo_no_edit),
        cmocka_unit_test(metrics_merge_one_by_one_and_a_drop_stays),
    };
    return TEST_MAIN(tests, argc, argv);
}
