/* Which of several directories' catalogs to believe. */
#include "history/lineage.h"

#include <ctype.h>
#include <string.h>

#include "support/support.h"

/* A catalog is named by a letter, and the capital marks it confirmed. Each commit is a run of its
 * own.
 *
 *      a - b - c - d           of another store:  x - y
 *           \
 *            e - f - g
 */
static const char *const paths[] = {"abcd", "abefg", "xy"};

static struct catalog catalog_named(char name) {
    const char *const *path = paths;
    while (path < paths + COUNT(paths) - 1 && !strchr(*path, name)) path++;
    struct catalog catalog = {0};
    memset(&catalog.store, **path, sizeof catalog.store);
    for (const char *step = *path; catalog.run != (uint64_t)name; step++) {
        lineage_advance(&catalog, (uint64_t)*step, (uint64_t)(step - *path));
    }
    return catalog;
}

/* Try the directories in every rotation. `expected` names the tips, or after "!" the foreign one.
 */
static void check_choice(const char *seen, const char *expected) {
    struct candidate candidates[4];
    size_t count = strlen(seen);
    for (size_t turn = 0; turn < count; turn++) {
        test_context("%s, turned by %zu", seen, turn);
        for (size_t i = 0; i < count; i++) {
            char name = seen[(i + turn) % count];
            candidates[i] =
                (struct candidate){catalog_named((char)tolower(name)), isupper(name), i};
        }
        const struct candidate *foreign = lineage_foreign(candidates, count);
        const struct candidate *tips[4];
        CHECK_EQUAL(foreign != NULL ? foreign->catalog.run : 0,
                    expected[0] == '!' ? expected[1] : 0);
        size_t found = lineage_tips(candidates, count, tips);
        if (foreign == NULL) CHECK_EQUAL(found, strlen(expected));
        for (size_t i = 0; foreign == NULL && i < found; i++)
            CHECK(strchr(expected, (int)tips[i]->catalog.run) != NULL);
        for (size_t i = 0; i < count; i++) catalog_clear(&candidates[i].catalog);
    }
}

static void the_newest_catalog_on_one_line_wins_confirmed_or_not(void **unused) {
    (void)unused;
    check_choice("B", "b");
    check_choice("ABD", "d");
    check_choice("Bc", "c");
    check_choice("ab", "b");
    check_choice("Bce", "e");
}

static void an_unconfirmed_side_branch_loses_however_long(void **unused) {
    (void)unused;
    check_choice("Cg", "c");
    check_choice("BCdg", "d");
}

static void confirmed_catalogs_on_two_branches_have_diverged(void **unused) {
    (void)unused;
    check_choice("CF", "fc");
    check_choice("BDEg", "gd");
}

static void another_store_is_foreign_unless_it_never_began(void **unused) {
    (void)unused;
    check_choice("Cy", "!y");
    check_choice("Cx", "c");
}

static void a_join_descends_from_both_sides(void **unused) {
    (void)unused;
    struct candidate candidates[] = {{catalog_named('g'), true, 0}, {catalog_named('d'), true, 1}};
    lineage_join(&candidates[1].catalog, &candidates[0].catalog);
    lineage_advance(&candidates[1].catalog, 'h', 5);
    const struct candidate *tips[2];
    CHECK(lineage_tips(candidates, 2, tips) == 1 && tips[0] == &candidates[1]);
    for (size_t i = 0; i < COUNT(candidates); i++) catalog_clear(&candidates[i].catalog);
}

static void a_run_of_commits_takes_one_entry_and_still_tells_a_failed_one_apart(void **unused) {
    (void)unused;
    struct catalog catalog = {0};
    for (uint64_t generation = 0; generation < 1000; generation++)
        lineage_advance(&catalog, 7, generation);
    CHECK_EQUAL(catalog.run_count, 1);
    lineage_advance(&catalog, 8, 1000);
    CHECK(lineage_includes(&catalog, &(struct catalog){.run = 7, .generation = 3}));
    CHECK(!lineage_includes(&catalog, &(struct catalog){.run = 7, .generation = 1000}));
    catalog_clear(&catalog);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_newest_catalog_on_one_line_wins_confirmed_or_not),
        cmocka_unit_test(an_unconfirmed_side_branch_loses_however_long),
        cmocka_unit_test(confirmed_catalogs_on_two_branches_have_diverged),
        cmocka_unit_test(another_store_is_foreign_unless_it_never_began),
        cmocka_unit_test(a_join_descends_from_both_sides),
        cmocka_unit_test(a_run_of_commits_takes_one_entry_and_still_tells_a_failed_one_apart),
    };
    return TEST_MAIN(tests, argc, argv);
}
