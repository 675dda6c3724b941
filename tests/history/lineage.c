/* Which of several directories' catalogs to believe. */
#include "history/lineage.h"

#include <ctype.h>
#include <string.h>

#include "support/support.h"

/* A catalog is named by a letter, and the capital marks it confirmed. Each change saved a version.
 *
 *      a - b - c - d           of another store:  x - y
 *           \
 *            e - f - g
 */
static const char *const paths[] = {"abcd", "abefg", "xy"};

static struct catalog catalog_named(char name) {
    const char *const *path = paths;
    while (path < paths + COUNT(paths) - 1 && !strchr(*path, name)) path++;
    struct catalog catalog = {.id = (uint64_t) * *path};
    memset(&catalog.store, **path, sizeof catalog.store);
    for (const char *step = *path + 1; catalog.id != (uint64_t)name; step++) {
        struct catalog next = {0};
        catalog_derive(&next, &catalog, (uint64_t)*step);
        struct version saved = {.id = next.id, .parent = next.head, .has_data = true};
        catalog_move_head(&next, catalog_append(&next, &saved));
        catalog_clear(&catalog);
        catalog = next;
    }
    return catalog;
}

/* Try the directories in every rotation. `named` holds the chosen catalog and any rival. */
static void check_choice(const char *seen, unsigned verdict, const char *named) {
    struct candidate candidates[4];
    size_t count = strlen(seen);
    for (size_t turn = 0; turn < count; turn++) {
        test_context("%s, turned by %zu", seen, turn);
        for (size_t i = 0; i < count; i++) {
            char name = seen[(i + turn) % count];
            candidates[i] =
                (struct candidate){catalog_named((char)tolower(name)), isupper(name), i};
        }
        struct choice choice = lineage_choose(candidates, count);
        CHECK_EQUAL(choice.verdict, verdict);
        CHECK_EQUAL(candidates[choice.chosen].catalog.id, named[0]);
        if (named[1]) CHECK_EQUAL(candidates[choice.rival].catalog.id, named[1]);
        for (size_t i = 0; i < count; i++) catalog_clear(&candidates[i].catalog);
    }
}

static void the_newest_catalog_on_one_line_wins_confirmed_or_not(void **unused) {
    (void)unused;
    check_choice("B", CHOICE_MADE, "b");
    check_choice("ABD", CHOICE_MADE, "d");
    check_choice("Bc", CHOICE_MADE, "c");
    check_choice("ab", CHOICE_MADE, "b");
    check_choice("Bce", CHOICE_MADE, "e");
}

static void an_unconfirmed_side_branch_loses_however_long(void **unused) {
    (void)unused;
    check_choice("Cg", CHOICE_MADE, "c");
    check_choice("BCdg", CHOICE_MADE, "d");
}

static void confirmed_catalogs_on_two_branches_have_diverged(void **unused) {
    (void)unused;
    check_choice("CF", CHOICE_DIVERGED, "fc");
    check_choice("BDEg", CHOICE_DIVERGED, "gd");
}

static void another_store_is_foreign_unless_it_never_began(void **unused) {
    (void)unused;
    check_choice("Cy", CHOICE_FOREIGN, "cy");
    check_choice("Cx", CHOICE_MADE, "c");
}

static void a_graft_keeps_the_head_and_adds_the_other_branch(void **unused) {
    (void)unused;
    struct catalog kept = catalog_named('d');
    struct catalog other = catalog_named('g');
    catalog_set_tag(&kept, "both", 2);
    catalog_set_tag(&other, "both", 3);
    catalog_set_tag(&other, "theirs", 4);
    CHECK_EQUAL(lineage_common(&kept, &other), 1);
    lineage_merge(&kept, &other);

    test_text versions = {""};
    for (size_t i = 0; i < kept.version_count; i++) {
        const struct version *version = &kept.versions[i];
        test_append(&versions, test_format("%c<%d", (int)version->id, (int)version->parent).text);
    }
    CHECK_STRING(versions.text, "b<0 c<1 d<2 e<1 f<4 g<5");
    CHECK_EQUAL(kept.head, 3);
    CHECK(catalog_tag(&kept, "both")->version == 2 && catalog_tag(&kept, "theirs")->version == 6);

    struct candidate candidates[] = {{other, true, 0}, {kept, true, 1}};
    struct choice choice = lineage_choose(candidates, COUNT(candidates));
    CHECK(choice.verdict == CHOICE_MADE && choice.chosen == 1);
    catalog_clear(&kept);
    catalog_clear(&other);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_newest_catalog_on_one_line_wins_confirmed_or_not),
        cmocka_unit_test(an_unconfirmed_side_branch_loses_however_long),
        cmocka_unit_test(confirmed_catalogs_on_two_branches_have_diverged),
        cmocka_unit_test(another_store_is_foreign_unless_it_never_began),
        cmocka_unit_test(a_graft_keeps_the_head_and_adds_the_other_branch),
    };
    return TEST_MAIN(tests, argc, argv);
}
