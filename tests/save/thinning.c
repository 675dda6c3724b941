/* Thinning old versions down to their weights. */
#include <math.h>
#include <stdlib.h>

#include "support/cluster.h"

#define MOMENTS test_whole("optimizer.moments", CAIRN_F32, SHAPE(48, 1024))
#define THIN(...) OPTIONS(cairn_retention, .thin_to = "weights,other", __VA_ARGS__)
#define THINNING(...) OPTIONS(cairn_options, .retention = THIN(.keep_full = 2), __VA_ARGS__)

static void want(test_rank *me, bool moments) {
    test_state_reset(&me->state);
    test_add_rows(me, WEIGHTS);
    if (moments) test_add(me, MOMENTS);
}

static void train(test_rank *me, uint64_t first, uint64_t last) {
    want(me, true);
    for (uint64_t step = first; step <= last; step++) test_save(me, step);
}

/* The iterations, oldest first. Local. */
static test_text thinned(test_rank *me) {
    test_text list = {""};
    cairn_history *history = NULL;
    CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
    for (size_t i = history->count; i-- > 0;) {
        const cairn_version_info *version = history->items[i];
        if (version->thinned) test_append(&list, test_format("%d", (int)version->iteration).text);
    }
    cairn_free(history);
    return list;
}

static size_t copies_of_moments(test_rank *me, const char *path, uint64_t step) {
    test_barrier(me);
    size_t copies = count_copies(path, MOMENTS, step);
    test_barrier(me);
    return copies;
}

static void old_versions_lose_all_but_the_chosen_names(test_rank *me) {
    test_open(me, THINNING());
    train(me, 1, 1);
    CHECK_OK(me, cairn_tag(me->store, "1", "first", false, &me->error));
    train(me, 2, 5);
    CHECK_STRING(thinned(me).text, "2 3");
    for (uint64_t step = 1; step <= 5; step++)
        CHECK_EQUAL(copies_of_moments(me, ".", step), step == 2 || step == 3 ? 0 : 2);
    check_verifies(me);

    LOAD(me, "4", 4);
    CHECK_ALL_FAIL(me, test_try_load(me, "3", NULL, NULL), CAIRN_MISMATCH, "thinned",
                   "optimizer.moments", "iteration 1");
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, "3", &listing, &me->error));
    CHECK(listing->count == 1 && listing->version->partial);
    cairn_free(listing);
    if (test_restart(me, 1)) {
        test_open(me, NULL);
        want(me, false);
        LOAD(me, "2", 2);
    }
}

static void a_prune_thins_what_was_saved_under_the_same_names(test_rank *me) {
    test_open(me, NULL);
    train(me, 1, 1);
    test_open(me, OPTIONS(cairn_options, .retention = THIN(.keep_full = 9)));
    train(me, 2, 4);
    const cairn_retention *other = OPTIONS(cairn_retention, .thin_to = "weights");
    CHECK_OK(me, cairn_prune(me->store, OPTIONS(cairn_prune_options, .retention = other), NULL,
                             &me->error));
    for (int is_dry = 1; is_dry >= 0; is_dry--) {
        CHECK_STRING(thinned(me).text, "");
        cairn_verdicts *verdicts = NULL;
        CHECK_OK(me,
                 cairn_prune(me->store,
                             OPTIONS(cairn_prune_options, .retention = THIN(), .dry_run = is_dry),
                             &verdicts, &me->error));
        for (size_t i = 0; i < 4; i++) CHECK_EQUAL(verdicts->items[i]->thins, i == 1 || i == 2);
        cairn_free(verdicts);
    }
    CHECK_STRING(thinned(me).text, "2 3");
    CHECK_EQUAL(copies_of_moments(me, ".", 3), 0);
    LOAD(me, "1", 1);
}

static void a_prune_first_reads_the_full_version_that_a_resume_needs(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .retention = THIN(.keep_full = 9)));
    train(me, 1, 2);
    want(me, false);
    CHECK_OK(me, test_try_save(me, 3, OPTIONS(cairn_save_options, .partial = true)));
    rot_shard("node0", MOMENTS, 2);
    CHECK_REFUSED(
        me,
        cairn_prune(me->store, OPTIONS(cairn_prune_options, .retention = THIN()), NULL, &me->error),
        CAIRN_DAMAGED, "iteration 2");
    want(me, true);
    LOAD(me, "latest", 1);
}

static void what_a_newer_version_refers_to_stays(test_rank *me) {
    test_open(me, THINNING());
    train(me, 1, 1);
    for (uint64_t step = 2; step <= 5; step++) test_save_as_is(me, step);
    CHECK_STRING(thinned(me).text, "1 2 3");
    LOAD(me, "latest", 1);
    train(me, 6, 7);
    CHECK_EQUAL(copies_of_moments(me, ".", 1), 0);
    check_verifies(me);
}

static void chains_of_deltas_pass_through_partial_and_thinned_versions(test_rank *me) {
    test_shard weights = test_drifting(test_whole("weights", CAIRN_BF16, SHAPE(512, 1024)));
    test_shard masters = test_drifting(test_whole("masters", CAIRN_F32, SHAPE(512, 1024)));
    test_open(me, THINNING(.delta = true));
    for (uint64_t step = 3; step <= 12; step++) {
        bool is_full = step % 3 == 0;
        test_state_reset(&me->state);
        test_add_rows(me, weights);
        if (is_full) test_add_rows(me, masters);
        test_state_fill(&me->state, step);
        CHECK_OK(me,
                 cairn_save_async(me->store, step, me->state.handle,
                                  OPTIONS(cairn_save_options, .partial = !is_full), &me->error));
        test_state_fill(&me->state, TEST_BLANK);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
        CHECK_EQUAL(test_version(me, "latest").stored_bytes > test_shard_bytes(&weights) / 2,
                    step == 3);
    }
    CHECK_STRING(thinned(me).text, "3 6");
    LOAD(me, "9", 9);
    test_state_reset(&me->state);
    test_add(me, weights);
    for (uint64_t step = 3; step <= 12; step++) LOAD(me, test_format("%d", (int)step).text, step);
    check_verifies(me);
}

static void a_full_save_knows_the_infinities_of_the_last_full_one(test_rank *me) {
    test_open(me, NULL);
    train(me, 1, 1);
    want(me, false);
    CHECK_OK(me, test_try_save(me, 2, OPTIONS(cairn_save_options, .partial = true)));
    want(me, true);
    test_state_fill(&me->state, 3);
    *(float *)me->state.shards[1]->data = INFINITY;
    test_save_as_is(me, 3);
    CHECK(!test_version(me, "3").clean);
}

static void train_and_archive(test_rank *me, uint64_t last) {
    for (uint64_t step = 1; step <= last; step++) {
        train(me, step, step);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
    }
}

static void the_archive_serves_what_the_nodes_have_thinned(test_rank *me) {
    test_open(me, THINNING(.archive = "archive", .archive_every = 1));
    train_and_archive(me, 4);
    CHECK_EQUAL(copies_of_moments(me, "node0", 1), 0);
    for (int allows = 0; allows <= 1; allows++) {
        CHECK_OK(
            me, test_try_load(me, "1", OPTIONS(cairn_load_options, .allow_missing = allows), NULL));
        CHECK_HOLDS(me, 1);
    }
    CHECK_STRING(thinned(me).text, "");
}

static void the_archive_thins_by_a_policy_of_its_own(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .archive = "archive", .archive_every = 1,
                          .archive_retention = THIN()));
    train_and_archive(me, 3);
    CHECK_EQUAL(copies_of_moments(me, "archive", 2), 0);
    LOAD(me, "2", 2);
    test_open_at(me, "archive", NULL);
    CHECK_STRING(thinned(me).text, "1 2");
    check_verifies(me);
    LOAD(me, "latest", 3);
}

static void the_archive_gets_back_what_a_rollback_needs(test_rank *me) {
    const cairn_retention *policies[] = {THIN(), KEEP_ONE};
    for (int i = 0; i < 4; i++) {
        test_text archive = test_format("archive%d", i);
        const cairn_options *options =
            OPTIONS(cairn_options, .archive = archive.text, .archive_every = 1,
                    .archive_retention = policies[i % 2]);
        test_context("%s", archive.text);
        test_open_node(me, 4 * i + me->rank, options);
        train_and_archive(me, 1);
        want(me, false);
        CHECK_OK(me, test_try_save(me, 2, OPTIONS(cairn_save_options, .partial = true)));
        train(me, 3, 3);
        CHECK_OK(me, cairn_wait(me->store, &me->error));
        CHECK_EQUAL(copies_of_moments(me, archive.text, 1), 0);
        CHECK_OK(me, cairn_rollback(me->store, i < 2 ? "1" : "2", NULL, NULL, NULL, &me->error));
        test_open_at(me, test_format("empty%d-%d", i, me->rank).text, options);
        LOAD(me, "latest", 1);
        check_verifies(me);
    }
}

static void the_archive_gets_back_a_version_that_is_tagged(test_rank *me) {
    const cairn_retention *policies[] = {THIN(), KEEP_ONE};
    for (int i = 0; i < 2; i++) {
        test_text archive = test_format("archive%d", i);
        test_open_node(me, 2 * i + me->rank,
                       OPTIONS(cairn_options, .archive = archive.text, .archive_every = 1,
                               .archive_retention = policies[i]));
        train_and_archive(me, 3);
        CHECK_OK(me, cairn_tag(me->store, "1", "first", false, &me->error));
        test_open_at(me, archive.text, NULL);
        LOAD(me, "first", 1);
        check_verifies(me);
    }
}

static void a_save_of_only_the_chosen_names_is_partial(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .retention = THIN(.keep_last = 1)));
    train(me, 1, 1);
    want(me, false);
    for (uint64_t step = 2; step <= 3; step++) test_save(me, step);
    CHECK_CONTAINS(expect_warning(me).text, "iteration 2 as partial", "iteration 1 (@1) has more");
    want(me, true);
    LOAD(me, "latest", 1);
}

static void a_held_version_is_read_whole_after_it_was_thinned(test_rank *me) {
    test_open(me, THINNING());
    train(me, 1, 1);
    cairn_version_info *held = NULL;
    CHECK_OK(me, cairn_hold(me->store, "1", &held, &me->error));
    test_text selector = test_format("id:%s", held->id);
    train(me, 2, 4);
    CHECK_STRING(thinned(me).text, "1 2");
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, selector.text, &listing, &me->error));
    CHECK(listing->count == 2 && !listing->version->partial);
    LOAD(me, selector.text, 1);
    cairn_release(me->store, held->id);
    CHECK_ALL_FAIL(me, test_try_load(me, selector.text, NULL, NULL), CAIRN_MISMATCH, "thinned");
    CHECK_OK(me, cairn_tag(me->store, "1", "late", false, &me->error));
    CHECK_CONTAINS(expect_warning(me).text, "has been thinned");
    cairn_free(listing);
    cairn_free(held);
}

static void a_loss_is_put_down_to_the_rank_that_wrote_it(test_rank *me) {
    test_open(me, THINNING());
    train(me, 1, 1);
    test_remove_tree(test_format("node0/%s-1.chunks", test_version_id(me, "1").text).text);
    CHECK_ALL_FAIL(me, test_try_load(me, "1", NULL, NULL), CAIRN_DAMAGED, "what rank 0 wrote");
}

static void a_copy_of_a_thinned_version_is_thinned(test_rank *me) {
    test_open(me, THINNING());
    train(me, 1, 3);
    CHECK_OK(me, cairn_archive(me->store, NULL, "copy", &me->error));
    test_open_at(me, "copy", NULL);
    CHECK_STRING(thinned(me).text, "1");
    check_verifies(me);
    LOAD(me, "2", 2);
}

static void a_lost_directory_is_replaced(test_rank *me) {
    test_open(me, THINNING());
    train(me, 1, 3);
    test_open_node(me, 2 * me->rank, NULL);
    CHECK_OK(me, cairn_repair(me->store, NULL, NULL, &me->error));
    check_verifies(me);
    LOAD(me, "2", 2);
    want(me, false);
    LOAD(me, "1", 1);
}

static void a_list_that_names_nothing_thins_nothing(test_rank *me) {
    const cairn_retention *mistyped = OPTIONS(cairn_retention, .thin_to = "weight");
    test_open(me, OPTIONS(cairn_options, .retention = mistyped));
    train(me, 1, 3);
    CHECK_CONTAINS(expect_warning(me).text, "\"weight\"", "no such name");
    LOAD(me, "1", 1);
    const cairn_retention *malformed = OPTIONS(cairn_retention, .thin_to = "weights,");
    CHECK_REFUSED(me, test_try_open(me, "node0", OPTIONS(cairn_options, .retention = malformed)),
                  CAIRN_INVALID, "commas");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, old_versions_lose_all_but_the_chosen_names),
        TEST_ON(1, a_prune_thins_what_was_saved_under_the_same_names),
        TEST_ON(1, a_prune_first_reads_the_full_version_that_a_resume_needs),
        TEST_ON(2, what_a_newer_version_refers_to_stays),
        TEST_ON(2, chains_of_deltas_pass_through_partial_and_thinned_versions),
        TEST_ON(1, a_full_save_knows_the_infinities_of_the_last_full_one),
        TEST_ON(2, the_archive_serves_what_the_nodes_have_thinned),
        TEST_ON(2, the_archive_thins_by_a_policy_of_its_own),
        TEST_ON(2, the_archive_gets_back_what_a_rollback_needs),
        TEST_ON(2, the_archive_gets_back_a_version_that_is_tagged),
        TEST_ON(2, a_save_of_only_the_chosen_names_is_partial),
        TEST_ON(2, a_held_version_is_read_whole_after_it_was_thinned),
        TEST_ON(1, a_loss_is_put_down_to_the_rank_that_wrote_it),
        TEST_ON(1, a_copy_of_a_thinned_version_is_thinned),
        TEST_ON(2, a_lost_directory_is_replaced),
        TEST_ON(1, a_list_that_names_nothing_thins_nothing),
    };
    return TEST_MAIN(tests, argc, argv);
}
