/* Statistics of tensors, and the questions that they answer without reading data. */
#include <math.h>
#include <stdlib.h>

#include "support/support.h"

static cairn_statistics statistics_of(test_rank *me, const char *selector, const char *name) {
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, selector, &listing, &me->error));
    CHECK(test_find(listing, name)->statistics != NULL);
    cairn_statistics found = *test_find(listing, name)->statistics;
    cairn_free(listing);
    return found;
}

/* As "name@iteration", in the listing's order. */
static test_text describe_and_free(cairn_listing *listing) {
    test_text list = {""};
    for (size_t i = 0; i < listing->count; i++) {
        const cairn_tensor_info *item = listing->items[i];
        test_append(&list, test_format("%s@%d", item->name, (int)item->iteration).text);
    }
    cairn_free(listing);
    return list;
}

static test_text first_bad(test_rank *me, const char *name) {
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_first_bad(me->store, name, &listing, &me->error));
    return describe_and_free(listing);
}

static cairn_statistics by_a_plain_loop(test_shard whole, uint64_t generation) {
    cairn_statistics result = {.min = INFINITY, .max = -INFINITY};
    float *elements = whole.data = test_alloc(test_shard_bytes(&whole));
    test_shard_fill(&whole, generation);
    for (size_t i = 0; i < test_shard_bytes(&whole) / sizeof *elements; i++) {
        result.min = fmin(result.min, elements[i]);
        result.max = fmax(result.max, elements[i]);
        result.norm += (double)elements[i] * elements[i];
    }
    free(elements);
    result.norm = sqrt(result.norm);
    return result;
}

static void statistics_count_each_element_once_however_it_is_held(test_rank *me) {
    const test_shard tensors[] = {test_whole("sharded", CAIRN_F32, SHAPE(1000, 1001)),
                                  test_whole("replicated", CAIRN_F32, SHAPE(900001)),
                                  test_whole("complex", CAIRN_C64, SHAPE(7))};
    test_open(me, NULL);
    test_add(me, test_split(tensors[0], 1, me->rank, me->ranks));
    test_add(me, tensors[1]);
    test_add_rows(me, tensors[2]);
    test_save(me, 1);

    /* In the second version every chunk is a reference. */
    test_save_as_is(me, 2);
    for (size_t i = 0; i < 2 * COUNT(tensors); i++) {
        cairn_statistics expected = by_a_plain_loop(tensors[i / 2], 1);
        cairn_statistics found = statistics_of(me, i % 2 ? "2" : "1", tensors[i / 2].name);
        CHECK(found.nans == 0 && found.infinities == 0 && !found.bad);
        CHECK(found.min == expected.min && found.max == expected.max);
        CHECK(fabs(found.norm - expected.norm) < 1e-5 * expected.norm);
    }
}

static void only_finite_elements_make_the_range_and_the_norm(test_rank *me) {
    const uint16_t halves[2][3] = {{0x4200, 0x7c00, 0x7e00}, {0xc400, 0xfc00, 0xfc00}};
    cairn_listing *listing = NULL;
    test_open(me, NULL);
    uint16_t *mixed = test_add_rows(me, test_whole("mixed", CAIRN_F16, SHAPE(6)))->data;
    for (int i = 0; i < 3; i++) mixed[i] = halves[me->rank][i];
    *(double *)test_add(me, test_whole("nan", CAIRN_F64, SCALAR))->data = NAN;
    test_add(me, test_whole("integers", CAIRN_I32, SHAPE(3)));
    test_add(me, test_whole("packed", CAIRN_F4, SHAPE(2)));
    test_save_as_is(me, 1);

    cairn_statistics found = statistics_of(me, "1", "mixed");
    CHECK(found.nans == 1 && found.infinities == 3 && found.bad);
    CHECK(found.min == -4 && found.max == 3 && found.norm == 5);
    found = statistics_of(me, "1", "nan");
    CHECK(found.nans == 1 && isnan(found.min) && isnan(found.max) && found.norm == 0);
    CHECK_OK(me, cairn_inspect(me->store, NULL, &listing, &me->error));
    CHECK(!test_find(listing, "integers")->statistics && !test_find(listing, "packed")->statistics);
    cairn_free(listing);
    CHECK_ALL_FAIL(me, test_try_load(me, "clean", NULL, NULL), CAIRN_NOT_FOUND, "clean");
}

static void the_clean_version_stays_and_one_query_finds_the_first_nan(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 2)));
    float *w = test_add_rows(me, test_whole("module.fc.w", CAIRN_F32, SHAPE(6, 4)))->data;
    float *b = test_add_rows(me, test_whole("module.fc.b", CAIRN_F32, SHAPE(6)))->data;
    float *mask = test_add(me, test_whole("module.mask", CAIRN_F32, SHAPE(4)))->data;
    for (uint64_t iteration = 10; iteration <= 40; iteration += 10) {
        test_state_fill(&me->state, iteration);
        mask[2] = -INFINITY;
        if (me->rank == 2 && iteration >= 20) w[5] = NAN;
        if (me->rank == 1 && iteration >= 40) b[0] = NAN;
        test_save_as_is(me, iteration);
        if (iteration == 10) CHECK_STRING(first_bad(me, NULL).text, "");
    }
    test_open(me, NULL);
    CHECK_STRING(test_log(me, NULL).text, "40 30 (20) 10");
    CHECK_STRING(first_bad(me, NULL).text, "module.fc.w@20");
    CHECK_STRING(first_bad(me, "fc.b").text, "module.fc.b@40");
    CHECK_STRING(first_bad(me, "mask").text, "");
    CHECK_EQUAL(statistics_of(me, "20", "module.fc.w").nans, 1);
    CHECK_EQUAL(test_info(me).bytes_read, 0);

    CHECK_OK(me, cairn_rollback(me->store, "clean", me->state.handle, NULL, NULL, &me->error));
    CHECK(test_shard_holds(me->state.shards[0], 10) && mask[2] == -INFINITY);
    CHECK_STRING(first_bad(me, NULL).text, "");
}

static void hold_mask(test_rank *me, const char *name, int infinities) {
    float *mask = test_add(me, test_whole(name, CAIRN_F32, SHAPE(4)))->data;
    for (int i = 0; i < 4; i++) mask[i] = i < infinities ? -INFINITY : 0;
}

static void infinities_are_judged_against_a_tensors_first_version(test_rank *me) {
    const struct {
        const char *name;
        int infinities;
        bool clean;
    } saves[] = {{"other", 0, true}, {"mask", 2, true},         {"mask", 1, true},
                 {"mask", 2, true},  {"module.mask", 3, false}, {"mask", 3, false},
                 {"mask", 2, true}};
    for (uint64_t i = 0; i < COUNT(saves); i++) {
        test_context("save %d", (int)i);
        test_open(me, NULL);
        test_state_reset(&me->state);
        hold_mask(me, saves[i].name, saves[i].infinities);
        test_save_as_is(me, i);
        CHECK_EQUAL(test_version(me, "latest").clean, saves[i].clean);
    }
    CHECK_STRING(first_bad(me, NULL).text, "module.mask@4");
}

static void a_job_resumed_from_its_archive_still_knows_new_infinities(test_rank *me) {
    const cairn_options *options = OPTIONS(cairn_options, .archive = "archive", .archive_every = 1);
    test_open(me, options);
    hold_mask(me, "mask", 1);
    test_save_as_is(me, 1);

    for (int infinities = 1; infinities <= 2; infinities++) {
        cairn_report *report = NULL;
        test_open_at(me, test_format("fresh%d/node%d", infinities, me->rank).text,
                     OPTIONS(cairn_options, .archive = "archive"));
        CHECK_OK(me, test_try_load(me, "latest", NULL, &report));
        CHECK(report->from_archive);
        cairn_free(report);

        test_state_reset(&me->state);
        hold_mask(me, "mask", infinities);
        test_save_as_is(me, 2);
        CHECK_EQUAL(test_version(me, "latest").clean, infinities == 1);
    }
}

static void a_tensor_is_followed_through_respellings_and_pruning(test_rank *me) {
    const char *spellings[] = {"module.w", "other", "_orig_mod.w", "w"};
    cairn_listing *listing = NULL;
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 1)));
    for (uint64_t i = 0; i < COUNT(spellings); i++) {
        test_state_reset(&me->state);
        *(float *)test_add(me, test_whole(spellings[i], CAIRN_F32, SCALAR))->data = -(float)i;
        test_save_as_is(me, i);
    }
    test_open(me, NULL);
    CHECK_OK(me, cairn_trace(me->store, "module._orig_mod.w", &listing, &me->error));
    for (size_t i = 0; i < listing->count; i++)
        CHECK(listing->items[i]->statistics->norm == (double)listing->items[i]->iteration);
    CHECK_STRING(describe_and_free(listing).text, "w@3 _orig_mod.w@2 module.w@0");
    CHECK_ALL_FAIL(me, cairn_trace(me->store, "absent", &listing, &me->error), CAIRN_NOT_FOUND,
                   "absent");
    CHECK_EQUAL(test_info(me).bytes_read, 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, statistics_count_each_element_once_however_it_is_held),
        TEST_ON(2, only_finite_elements_make_the_range_and_the_norm),
        TEST_ON(3, the_clean_version_stays_and_one_query_finds_the_first_nan),
        TEST_ON(1, infinities_are_judged_against_a_tensors_first_version),
        TEST_ON(2, a_job_resumed_from_its_archive_still_knows_new_infinities),
        TEST_ON(2, a_tensor_is_followed_through_respellings_and_pruning),
    };
    return TEST_MAIN(tests, argc, argv);
}
