/* Matching saved names to wanted ones: wrappers, collisions, rules and renames. */
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define MAX_ROWS 64

static test_shard named(const char *name) {
    return test_whole(name, CAIRN_F32, SHAPE(4, 3));
}

/* What was saved as `saved`, under the name `wanted`. */
static void want(test_rank *me, const char *wanted, const char *saved) {
    test_add(me, test_renamed(named(saved), wanted));
}

static void hold(test_rank *me, const char *const *names) {
    test_state_reset(&me->state);
    for (; *names; names++) test_add(me, named(*names));
}

static void check_canonical(test_rank *me, const char *name, const cairn_load_options *options,
                            const char *expected) {
    char *canonical = NULL;
    CHECK_OK(me, cairn_canonical_name(me->store, name, options, &canonical, &me->error));
    CHECK_STRING(canonical, expected);
    cairn_free(canonical);
}

static void wrapped_model_loads_bare_on_pods_with_no_shared_disk(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("module.module.wte.weight", "module.module.h.0.attn.bias"));
    test_set_text(me, "iteration", "700", CAIRN_REPLICATED);
    test_save(me, 700);

    for (int swap = 0; swap < 2; swap++) {
        test_restart(me, 2);
        test_open_node(me, me->rank ^ swap, NULL);
        want(me, "module.wte.weight", "module.module.wte.weight");
        want(me, "module.h.0.attn.bias", "module.module.h.0.attn.bias");
        test_set_text(me, "iteration", "", CAIRN_REPLICATED);
        LOAD(me, "latest", 700);
        CHECK_STRING(test_get_text(me, "iteration").text, "700");
    }
}

typedef struct table_row {
    const char *wrapper;
    const char *spelling[2];
} table_row;

typedef struct name_table {
    char *text;
    size_t count;
    table_row rows[MAX_ROWS];
} name_table;

static name_table read_table(void) {
    name_table table = {.text = test_read_file(FIXTURES "/names.tsv", NULL)};
    char *rest = table.text;
    (void)strsep(&rest, "\n");
    while (rest && *rest) {
        CHECK(table.count < MAX_ROWS);
        table_row *row = &table.rows[table.count++];
        row->wrapper = strsep(&rest, "\t");
        row->spelling[0] = strsep(&rest, "\t");
        row->spelling[1] = strsep(&rest, "\n");
    }
    CHECK_EQUAL(table.count, 42);
    return table;
}

/* Save the rows under one spelling, and load them under the other. */
static cairn_status cross(test_rank *me, const table_row *rows, size_t count, int from) {
    test_context("%s, saved as %s", rows->wrapper, rows->spelling[from]);
    hold(me, WORDS("transformer.wpe.weight"));
    for (size_t i = 0; i < count; i++) test_add(me, named(rows[i].spelling[from]));
    test_save(me, 1);
    test_state_reset(&me->state);
    for (size_t i = 0; i < count; i++) want(me, rows[i].spelling[!from], rows[i].spelling[from]);
    return test_try_load(me, "latest", NULL, NULL);
}

static void every_wrappers_spelling_answers_to_the_bare_one_and_back(test_rank *me) {
    name_table table = read_table();
    test_open(me, NULL);
    for (size_t i = 0; i < 2 * table.count; i++) {
        CHECK_OK(me, cross(me, &table.rows[i / 2], 1, (int)(i % 2)));
        CHECK_HOLDS(me, 1);
    }
    free(table.text);
}

static void check_rows_together(test_rank *me, const table_row *rows, size_t count, int from) {
    /* The first two rows of these differ only in parts that the default table drops. */
    bool collide = strcmp(rows->wrapper, "DDP") == 0 || strcmp(rows->wrapper, "compile") == 0;
    cairn_status status = cross(me, rows, count, from);
    if (collide) {
        CHECK_REFUSED(me, status, CAIRN_MISMATCH, rows[0].spelling[from], rows[1].spelling[from]);
        CHECK_HOLDS(me, TEST_BLANK);
    } else {
        CHECK_OK(me, status);
        CHECK_HOLDS(me, 1);
    }
}

static void spellings_that_collide_are_refused_with_the_candidates(test_rank *me) {
    name_table table = read_table();
    test_open(me, NULL);
    for (size_t first = 0, end = 0; first < table.count; first = end) {
        while (end < table.count && !strcmp(table.rows[end].wrapper, table.rows[first].wrapper))
            end++;
        check_rows_together(me, &table.rows[first], end - first, 0);
        check_rows_together(me, &table.rows[first], end - first, 1);
    }
    free(table.text);
}

static void collisions_are_judged_over_all_ranks(test_rank *me) {
    const char *names[] = {"weight", "module.weight"};
    test_open(me, NULL);
    hold(me, WORDS(names[me->rank]));
    test_save(me, 1);

    hold(me, WORDS(names[!me->rank]));
    LOAD(me, "latest", 1);

    /* Even the exact spelling may be the other tensor with a wrapper taken off. */
    hold(me, WORDS("module.weight"));
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "\"weight\"",
                   "\"module.weight\"");
    CHECK_OK(me, test_try_load(me, "latest", OPTIONS(cairn_load_options, .exact = true), NULL));
    CHECK_HOLDS(me, 1);
}

static void one_saved_name_does_not_fill_two_wanted_ones(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("weight"));
    test_save(me, 1);
    hold(me, WORDS(me->rank ? "weight" : "module.weight"));
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "module.weight");
    CHECK_HOLDS(me, TEST_BLANK);
}

static void renames_part_names_that_collide(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("module.weight", "module.module.weight"));
    test_save(me, 1);

    test_state_reset(&me->state);
    want(me, "weight", "module.weight");
    want(me, "module.weight", "module.module.weight");
    CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "module.weight");
    CHECK_OK(me, test_try_load(me, "latest",
                               OPTIONS(cairn_load_options, .renames = "prefix module ."), NULL));
    CHECK_HOLDS(me, 1);
}

static void renames_apply_once_and_to_saved_names_alone(test_rank *me) {
    const cairn_load_options *swap =
        OPTIONS(cairn_load_options, .renames = "prefix student teacher\nprefix teacher student");
    test_open(me, NULL);
    hold(me, WORDS("student.w", "teacher.w"));
    test_save(me, 1);

    test_state_reset(&me->state);
    want(me, "student.w", "teacher.w");
    want(me, "teacher.w", "student.w");
    CHECK_OK(me, test_try_load(me, "latest", swap, NULL));
    CHECK_HOLDS(me, 1);
    check_canonical(me, "student.module.w", swap, "teacher.w");

    hold(me, WORDS("student.w", "teacher.w"));
    LOAD(me, "latest", 1);
}

static void rules_match_whole_parts(test_rank *me) {
    const char *const *kept = WORDS("attn_module.w", "modules.0.w", "submodule.w", "a.module");
    test_open(me, NULL);
    hold(me, kept);
    test_save(me, 1);
    LOAD(me, "latest", 1);
    for (; *kept; kept++) check_canonical(me, *kept, NULL, *kept);

    for (const char *const *cut = WORDS("attn_w", "s.0.w", "0.w", "subw", "w", "a"); *cut; cut++) {
        hold(me, WORDS(*cut));
        CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, *cut);
    }
}

static void a_subset_loads_and_the_rest_is_reported(test_rank *me) {
    cairn_report *report = NULL;
    test_open(me, NULL);
    hold(me, WORDS("net.a", "net.b", "module.net.c"));
    test_save(me, 5);

    hold(me, WORDS(me->rank ? "net.a" : "net.b"));
    CHECK_OK(me, test_try_load(me, NULL, NULL, &report));
    CHECK_HOLDS(me, 5);
    CHECK_STRING(test_join(report->unused).text, "module.net.c");
    CHECK_EQUAL(report->missing.count + report->cast.count + report->skipped.count, 0);
    CHECK(report->version == 1 && report->iteration == 5 && report->ranks == 2);
    CHECK(!report->fallback && !report->from_archive);
    cairn_free(report);
}

static void a_missing_name_fails_before_any_buffer_changes(test_rank *me) {
    cairn_report *report = NULL;
    test_open(me, NULL);
    hold(me, WORDS("embedding.weight", "head.bias", "block.3.weight"));
    test_save(me, 5);

    size_t saved = me->state.count;
    const test_shard *extra = me->rank == 1 ? test_add(me, named("block.4.weight")) : NULL;
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, &report), CAIRN_MISMATCH, "block.4.weight",
                   "block.3.weight");
    CHECK(!report && !me->error.buffers_changed);
    CHECK_HOLDS(me, TEST_BLANK);

    CHECK_OK(me, test_try_load(me, "latest", OPTIONS(cairn_load_options, .allow_missing = true),
                               &report));
    CHECK_STRING(test_join(report->missing).text, "block.4.weight");
    for (size_t i = 0; i < saved; i++) CHECK(test_shard_holds(me->state.shards[i], 5));
    CHECK(!extra || test_shard_holds(extra, TEST_BLANK));
    cairn_free(report);
}

static void a_load_that_matches_nothing_always_fails(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("model.fc.weight"));
    test_save(me, 1);
    hold(me, WORDS("net.fc.weight"));
    CHECK_ALL_FAIL(
        me, test_try_load(me, "latest", OPTIONS(cairn_load_options, .allow_missing = true), NULL),
        CAIRN_MISMATCH, "net.fc.weight");
    test_state_reset(&me->state);
    CHECK(test_try_load(me, "latest", NULL, NULL) != CAIRN_OK);
}

static void exact_names_bypass_the_table(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("module.w"));
    test_save(me, 1);
    hold(me, WORDS("w"));
    CHECK_REFUSED(me, test_try_load(me, "latest", OPTIONS(cairn_load_options, .exact = true), NULL),
                  CAIRN_MISMATCH, "module.w");
}

static void a_table_is_kept_in_the_store_until_replaced(test_rank *me) {
    const char *rules = "drop wrap\nprefix model net\nprefix model.encoder encoder # longest\n";
    test_open(me, OPTIONS(cairn_options, .rules = rules));
    hold(me, WORDS("wrap.model.encoder.w", "model.wrap.head.w"));
    test_save(me, 1);

    test_open(me, NULL);
    test_state_reset(&me->state);
    want(me, "encoder.w", "wrap.model.encoder.w");
    want(me, "net.head.w", "model.wrap.head.w");
    LOAD(me, "latest", 1);
    check_canonical(me, "module.w", NULL, "module.w");

    CHECK_OK(me, cairn_set_rules(me->store, NULL, &me->error));
    test_open(me, NULL);
    check_canonical(me, "module.wrap.w", NULL, "wrap.w");
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "encoder.w");
    hold(me, WORDS("wrap.model.encoder.w", "model.wrap.head.w"));
    LOAD(me, "latest", 1);
}

static void a_table_given_to_a_reader_is_not_kept(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("old.w"));
    test_save(me, 1);
    test_open(me, OPTIONS(cairn_options, .rules = "prefix old new"));
    test_state_reset(&me->state);
    want(me, "new.w", "old.w");
    LOAD(me, "latest", 1);
    test_open(me, NULL);
    check_canonical(me, "old.w", NULL, "old.w");
}

static void rules_as_people_type_them_mean_the_same(test_rank *me) {
    const char *const *tables = WORDS(
        "drop wrap\nprefix a.b c", "\357\273\277drop wrap\r\nprefix a.b c\r\n",
        "\n\n  drop\twrap  \n\n\tprefix\ta.b.\tc.\n", "# note\ndrop wrap # why\nprefix a.b c #\n");
    for (; *tables; tables++) {
        test_context("%s", *tables);
        test_open(me, OPTIONS(cairn_options, .rules = *tables));
        check_canonical(me, "a.wrap.b.w", NULL, "c.w");
        check_canonical(me, "a.bb.w", NULL, "a.bb.w");
    }
}

static void a_malformed_rule_is_refused_by_its_line(test_rank *me) {
    const char *const *rules =
        WORDS("strip x", "drop", "drop a b", "drop a.b", "prefix a", "prefix a b c", "drop *");
    test_open(me, NULL);
    hold(me, WORDS("w"));
    test_save(me, 1);
    uint64_t files = test_files_hash(me);
    for (; *rules; rules++) {
        test_text table = test_format("drop module\n%s\n", *rules);
        test_context("%s", *rules);
        CHECK_ALL_FAIL(me, cairn_set_rules(me->store, table.text, &me->error), CAIRN_INVALID,
                       "line 2");
        CHECK_ALL_FAIL(
            me, test_try_load(me, NULL, OPTIONS(cairn_load_options, .renames = table.text), NULL),
            CAIRN_INVALID, "line 2");
    }
    CHECK_EQUAL(test_files_hash(me), files);
}

static void long_and_odd_names_stay_apart(test_rank *me) {
    char names[5][CAIRN_MAX_NAME + 1] = {"../../escape", "gewicht.\xc3\xa4/\n\t\x1b[0m", "."};
    int32_t numbers[COUNT(names)];
    memset(names[3], 'n', CAIRN_MAX_NAME);
    memset(names[4], 'n', CAIRN_MAX_NAME);
    names[4][CAIRN_MAX_NAME - 1] = 'm';

    test_open(me, NULL);
    for (int i = 0; i < (int)COUNT(names); i++) {
        numbers[i] = i + 1;
        const cairn_shard *scalar =
            OPTIONS(cairn_shard, .name = names[i], .dtype = CAIRN_I32, .data = &numbers[i]);
        CHECK_OK(me, cairn_state_add(me->state.handle, scalar, &me->error));
    }
    test_save(me, 1);
    memset(numbers, 0, sizeof numbers);
    test_open(me, NULL);
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));

    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, NULL, &listing, &me->error));
    for (int i = 0; i < (int)COUNT(names); i++) {
        CHECK_EQUAL(numbers[i], i + 1);
        CHECK_EQUAL(test_find(listing, names[i])->dtype, CAIRN_I32);
    }
    cairn_free(listing);
}

static void messages_escape_control_characters(test_rank *me) {
    test_open(me, NULL);
    hold(me, WORDS("w"));
    test_save(me, 1);
    hold(me, WORDS("bell\a\n\x1b[2J"));
    CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "bell");
    CHECK(!strpbrk(me->error.message, "\a\n\x1b"));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, wrapped_model_loads_bare_on_pods_with_no_shared_disk),
        TEST_ON(1, every_wrappers_spelling_answers_to_the_bare_one_and_back),
        TEST_ON(1, spellings_that_collide_are_refused_with_the_candidates),
        TEST_ON(2, collisions_are_judged_over_all_ranks),
        TEST_ON(2, one_saved_name_does_not_fill_two_wanted_ones),
        TEST_ON(1, renames_part_names_that_collide),
        TEST_ON(2, renames_apply_once_and_to_saved_names_alone),
        TEST_ON(1, rules_match_whole_parts),
        TEST_ON(2, a_subset_loads_and_the_rest_is_reported),
        TEST_ON(2, a_missing_name_fails_before_any_buffer_changes),
        TEST_ON(2, a_load_that_matches_nothing_always_fails),
        TEST_ON(1, exact_names_bypass_the_table),
        TEST_ON(2, a_table_is_kept_in_the_store_until_replaced),
        TEST_ON(1, a_table_given_to_a_reader_is_not_kept),
        TEST_ON(1, rules_as_people_type_them_mean_the_same),
        TEST_ON(2, a_malformed_rule_is_refused_by_its_line),
        TEST_ON(2, long_and_odd_names_stay_apart),
        TEST_ON(1, messages_escape_control_characters),
    };
    return TEST_MAIN(tests, argc, argv);
}
