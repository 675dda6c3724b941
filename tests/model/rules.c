/* The rewrite table. */
#include "model/rules.h"

#include "support/support.h"

/* The canonical form of a saved name, after `renames`. */
static test_text rewrite(const char *table_text, const char *renames_text, const char *name) {
    cairn_error error;
    struct arena arena = {0};
    struct rules table = {0};
    struct rules renames = {0};
    if (rules_parse(&table, table_text, &error) != CAIRN_OK ||
        rules_parse(&renames, renames_text, &error) != CAIRN_OK)
        FAIL("%s", error.message);
    name = rules_apply(&table, rules_rename(&renames, &table, name, &arena), &arena);
    test_text result = test_format("%s", name);
    rules_clear(&table);
    rules_clear(&renames);
    arena_free(&arena);
    return result;
}

#define CHECK_TABLE(table, name, expected) CHECK_STRING(rewrite(table, "", name).text, expected)
#define CHECK_RENAMES(renames, name, expected) \
    CHECK_STRING(rewrite(default_rules, renames, name).text, expected)

static void a_part_is_dropped_wherever_it_stands_but_last(void **unused) {
    (void)unused;
    CHECK_TABLE(default_rules, "module.module.a._orig_mod.b", "a.b");
    CHECK_TABLE(default_rules, "a._fsdp_wrapped_module._checkpoint_wrapped_module.w", "a.w");
    CHECK_TABLE(default_rules, "module.module", "module");
    CHECK_TABLE(default_rules, "Module.modul.modules.w", "Module.modul.modules.w");
    CHECK_TABLE(default_rules, ".module..w", "..w");
    CHECK_TABLE("", "module.w", "module.w");
}

static void the_longest_prefix_applies_once_in_any_order(void **unused) {
    (void)unused;
    CHECK_TABLE("prefix a x\nprefix a.b y", "a.b.w", "y.w");
    CHECK_TABLE("prefix a.b y\nprefix a x", "a.b.w", "y.w");
    CHECK_TABLE("prefix a.b y\nprefix a x", "a.bc.w", "x.bc.w");
    CHECK_TABLE("prefix a b\nprefix b c", "a.w", "b.w");
    CHECK_TABLE("prefix a a.a", "a.w", "a.a.w");
    CHECK_TABLE("prefix a x", "b.a.w", "b.a.w");
    CHECK_TABLE("prefix a.w x", "a.w", "x");
}

static void drops_come_before_prefixes_in_any_order(void **unused) {
    (void)unused;
    CHECK_TABLE("prefix a.b x\ndrop d", "d.a.d.b.w", "x.w");
    CHECK_TABLE("drop d\nprefix d.a x", "a.w", "x.w");
}

static void a_lone_dot_is_the_empty_prefix(void **unused) {
    (void)unused;
    CHECK_TABLE("prefix . model", "w", "model.w");
    CHECK_TABLE("prefix model .", "model.w", "w");
    CHECK_TABLE("prefix model .", "model", "model");
    CHECK_TABLE("prefix . x\nprefix a y", "a.w", "y.w");
}

static void renames_see_a_name_as_saved_and_then_unwrapped(void **unused) {
    (void)unused;
    CHECK_RENAMES("prefix module.enc a\nprefix enc b", "module.enc.w", "a.w");
    CHECK_RENAMES("prefix enc b", "module.enc.w", "b.w");
    CHECK_RENAMES("prefix enc b", "module.dec.w", "dec.w");
    CHECK_RENAMES("drop ema", "ema.module.w", "w");
}

static void an_error_counts_lines_as_an_editor_does(void **unused) {
    (void)unused;
    const char *const *tables =
        WORDS("drop a\n\ndrop", "# one\r\n\r\nkeep a\r\n", "\r\rdrop a b",
              "prefix a b\n\nprefix a c", "drop d\nprefix a b\nprefix d.a c");
    for (; *tables; tables++) {
        cairn_error error;
        struct rules rules = {0};
        CHECK_EQUAL(rules_parse(&rules, *tables, &error), CAIRN_INVALID);
        CHECK_CONTAINS(error.message, "line 3 ");
        rules_clear(&rules);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_is_dropped_wherever_it_stands_but_last),
        cmocka_unit_test(the_longest_prefix_applies_once_in_any_order),
        cmocka_unit_test(drops_come_before_prefixes_in_any_order),
        cmocka_unit_test(a_lone_dot_is_the_empty_prefix),
        cmocka_unit_test(renames_see_a_name_as_saved_and_then_unwrapped),
        cmocka_unit_test(an_error_counts_lines_as_an_editor_does),
    };
    return TEST_MAIN(tests, argc, argv);
}
