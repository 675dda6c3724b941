/* Versions that hold only the weights, between full ones. */
#include <math.h>

#include "support/cluster.h"

#define MOMENTS test_whole("optimizer.moments", CAIRN_F32, SHAPE(48, 1024))

static void want(test_rank *me, bool moments) {
    test_state_reset(&me->state);
    test_add_rows(me, WEIGHTS);
    if (moments) test_add_rows(me, MOMENTS);
}

/* Every third step is full. The loss falls. Leaves the state wanting everything. */
static void train(test_rank *me, uint64_t first, uint64_t last) {
    for (uint64_t step = first; step <= last; step++) {
        want(me, step % 3 == 0);
        cairn_metric loss = {"loss", 100 - (double)step};
        CHECK_OK(me, test_try_save(me, step,
                                   OPTIONS(cairn_save_options, .partial = step % 3 != 0,
                                           .metrics = &loss, .metric_count = 1)));
    }
    want(me, true);
}

static void a_resume_passes_over_partial_versions_and_says_so(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 8);
    CHECK(test_version(me, "8").partial && !test_version(me, "6").partial);
    for (const char *const *selector = WORDS("latest", "clean", "min:loss"); *selector;
         selector++) {
        for (int allows = 0; allows <= 1; allows++) {
            cairn_report *report = NULL;
            test_state_fill(&me->state, TEST_BLANK);
            CHECK_OK(me,
                     test_try_load(me, *selector,
                                   OPTIONS(cairn_load_options, .allow_missing = allows), &report));
            CHECK_HOLDS(me, 6);
            CHECK_CONTAINS(report->fallback, "iteration 8", "partial", "optimizer.moments");
            CHECK_CONTAINS(expect_warning(me).text, "partial");
            cairn_free(report);
        }
    }
    train(me, 7, 7);
    CHECK_STRING(test_log(me, NULL).text, "7 6 5 4 3");

    want(me, false);
    LOAD(me, "latest", 7);
    expect_no_warning(me);
}

static void a_partial_version_that_is_named_is_not_passed_over(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 4);
    CHECK_ALL_FAIL(me, test_try_load(me, "4", NULL, NULL), CAIRN_MISMATCH, "partial",
                   "the last full version before it is iteration 3");
    CHECK(me->error.cause == CAIRN_CAUSE_PARTIAL && !me->error.buffers_changed);
    CHECK_OK(me, test_try_load(me, "4", OPTIONS(cairn_load_options, .allow_missing = true), NULL));
    CHECK(test_shard_holds(me->state.shards[0], 4));
    CHECK(test_shard_holds(me->state.shards[1], TEST_BLANK));
}

static void any_other_mismatch_is_still_an_error(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 4);
    test_add(me, test_whole("mistyped", CAIRN_F32, SHAPE(3)));
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "iteration 3",
                   "no such tensor as \"mistyped\"");

    test_state_reset(&me->state);
    test_add(me, test_whole("weights", CAIRN_F32, SHAPE(3)));
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "iteration 4",
                   "shape");

    want(me, false);
    test_save(me, 5);
    want(me, true);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "iteration 5",
                   "no such tensor");
    CHECK_HOLDS(me, TEST_BLANK);
}

static void with_no_full_version_a_resume_fails_and_does_not_start_afresh(test_rank *me) {
    test_open(me, NULL);
    train(me, 1, 2);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH,
                   "no full version before it");
    CHECK_OK(me,
             test_try_load(me, "latest", OPTIONS(cairn_load_options, .allow_missing = true), NULL));
    CHECK(test_shard_holds(me->state.shards[0], 2));
}

static void a_damaged_full_version_falls_back_to_the_one_before(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 7);
    rot_shard("node0", MOMENTS, 6);
    LOAD(me, "latest", 3);
    CHECK_CONTAINS(expect_warning(me).text, "iteration 7", "partial", "iteration 6", "checksum");
    rot_shard("node0", MOMENTS, 3);
    CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_DAMAGED, "iteration 6");
}

static void a_rollback_with_a_state_passes_over_them_too(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 5);
    CHECK_OK(me, cairn_rollback(me->store, "clean", me->state.handle, NULL, NULL, &me->error));
    CHECK_HOLDS(me, 3);
    CHECK_CONTAINS(expect_warning(me).text, "partial");
    CHECK_STRING(test_log(me, NULL).text, "3");
}

static void roll_back_to(test_rank *me, const char *selector) {
    CHECK_OK(me, cairn_rollback(me->store, selector, NULL, NULL, NULL, &me->error));
}

static void a_rollback_with_no_state_goes_where_a_job_can_resume(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 5);
    test_state_fill(&me->state, 6);
    *(float *)me->state.shards[1]->data = NAN;
    test_save_as_is(me, 6);
    train(me, 7, 8);
    roll_back_to(me, "7");
    CHECK_CONTAINS(expect_warning(me).text, "resumes from iteration 6", "not clean");
    roll_back_to(me, "clean");
    CHECK_STRING(test_log(me, NULL).text, "3");
    expect_no_warning(me);
}

static void the_last_full_version_cannot_be_dropped(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 7);
    CHECK_OK(me, cairn_drop(me->store, "6", NULL, NULL, &me->error));
    CHECK_REFUSED(me, cairn_drop(me->store, "3", NULL, NULL, &me->error), CAIRN_INVALID, "resume");
    LOAD(me, "full:latest", 3);
    expect_no_warning(me);
}

static void a_drop_spares_what_a_resume_would_fall_back_to(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 7);
    rot_shard("node0", MOMENTS, 6);
    CHECK_REFUSED(me, cairn_drop(me->store, "3", NULL, NULL, &me->error), CAIRN_DAMAGED,
                  "iteration 6");
    CHECK_OK(me, cairn_drop(me->store, "6", NULL, NULL, &me->error));
    LOAD(me, "latest", 3);
}

static void a_pruned_full_version_is_not_taken_for_damage(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 3)));
    train(me, 3, 7);
    roll_back_to(me, "5");
    CHECK_CONTAINS(expect_warning(me).text, "cannot resume");
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "no full version");
}

static void a_follower_goes_on_after_a_version_that_lacks_its_names(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 4);
    test_text after = test_version_id(me, "4");
    test_state_reset(&me->state);
    test_add_rows(me, MOMENTS);
    CHECK_OK(me, test_try_save(me, 4, OPTIONS(cairn_save_options, .partial = true)));
    train(me, 5, 6);
    want(me, false);
    cairn_report *report = NULL;
    CHECK_OK(me,
             cairn_follow(me->store, after.text, 0, me->state.handle, NULL, &report, &me->error));
    CHECK_HOLDS(me, 5);
    cairn_free(report);
}

static void a_follower_that_wants_more_gets_the_full_versions(test_rank *me) {
    test_open(me, NULL);
    cairn_report *last = NULL;
    for (uint64_t step = 3; step <= 7; step++) {
        train(me, step, step);
        cairn_report *report = NULL;
        CHECK_OK(me, cairn_follow(me->store, last != NULL ? last->id : NULL, 0, me->state.handle,
                                  NULL, &report, &me->error));
        CHECK_EQUAL(report != NULL, step % 3 == 0);
        CHECK_HOLDS(me, report != NULL ? step : TEST_BLANK);
        if (report == NULL) continue;
        cairn_free(last);
        last = report;
    }
    cairn_free(last);
}

static void ranks_must_agree_on_whether_a_save_is_partial(test_rank *me) {
    test_open(me, NULL);
    want(me, false);
    CHECK_ALL_FAIL(me, test_try_save(me, 1, OPTIONS(cairn_save_options, .partial = me->rank == 0)),
                   CAIRN_INVALID, "options");
}

static void retention_keeps_the_newest_full_version(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .retention = KEEP_ONE));
    train(me, 3, 8);
    CHECK_STRING(test_log(me, NULL).text, "8 (7) 6 (5) (4) (3)");
    LOAD(me, "latest", 6);
}

static void the_archive_gets_a_full_version_with_a_partial_one(test_rank *me) {
    for (uint64_t every = 5; every <= 50; every += 45) {
        test_text archive = test_format("archive%d", (int)every);
        const cairn_options *options =
            OPTIONS(cairn_options, .archive = archive.text, .archive_every = every);
        test_open_node(me, (int)every, options);
        train(me, 3, 7);
        CHECK_OK(me, (every == 5 ? cairn_wait : cairn_archive_now)(me->store, &me->error));
        test_open_at(me, archive.text, NULL);
        CHECK_STRING(test_log(me, NULL).text, "7 6 (5) (4) (3)");
        LOAD(me, "latest", 6);
    }
}

static void a_copy_of_a_partial_version_can_be_resumed(test_rank *me) {
    test_open(me, NULL);
    train(me, 3, 8);
    CHECK_OK(me, cairn_archive(me->store, "8", "copy", &me->error));
    test_open_at(me, "copy", NULL);
    CHECK_STRING(test_log(me, NULL).text, "8 (7) 6 (5) (4) (3)");
}

static void a_tagged_version_is_archived_out_of_turn(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .archive = "archive", .archive_every = 50));
    want(me, true);
    CHECK_OK(me, test_try_save(me, 1, OPTIONS(cairn_save_options, .tag = "first")));
    for (uint64_t step = 2; step <= 4; step++) test_save(me, step);
    CHECK_OK(me, cairn_tag(me->store, "2", "path/own", false, &me->error));
    CHECK_OK(me, cairn_tag(me->store, "3", "later", false, &me->error));
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    test_open_at(me, "archive", NULL);
    CHECK_STRING(test_log(me, NULL).text, "(4) 3 (2) 1");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_resume_passes_over_partial_versions_and_says_so),
        TEST_ON(2, a_partial_version_that_is_named_is_not_passed_over),
        TEST_ON(2, any_other_mismatch_is_still_an_error),
        TEST_ON(1, with_no_full_version_a_resume_fails_and_does_not_start_afresh),
        TEST_ON(1, a_damaged_full_version_falls_back_to_the_one_before),
        TEST_ON(2, a_rollback_with_a_state_passes_over_them_too),
        TEST_ON(2, a_rollback_with_no_state_goes_where_a_job_can_resume),
        TEST_ON(1, the_last_full_version_cannot_be_dropped),
        TEST_ON(1, a_drop_spares_what_a_resume_would_fall_back_to),
        TEST_ON(1, a_pruned_full_version_is_not_taken_for_damage),
        TEST_ON(2, a_follower_goes_on_after_a_version_that_lacks_its_names),
        TEST_ON(2, a_follower_that_wants_more_gets_the_full_versions),
        TEST_ON(2, ranks_must_agree_on_whether_a_save_is_partial),
        TEST_ON(2, retention_keeps_the_newest_full_version),
        TEST_ON(1, the_archive_gets_a_full_version_with_a_partial_one),
        TEST_ON(1, a_copy_of_a_partial_version_can_be_resumed),
        TEST_ON(2, a_tagged_version_is_archived_out_of_turn),
    };
    return TEST_MAIN(tests, argc, argv);
}
