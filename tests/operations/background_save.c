/* Saves that run beside the trainer, and what each save exchanges. */
#include <unistd.h>

#include "support/storm.h"
#include "support/support.h"

#define LAZY OPTIONS(cairn_save_options, .lazy = true)

static void hold_state(test_rank *me) {
    test_state_reset(&me->state);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(2001, 1000)));
    test_add(me, test_whole("replicated", CAIRN_BF16, SHAPE(MIB + 3)));
    test_add(me, test_whole("step", CAIRN_I64, SCALAR));
}

static void start_save(test_rank *me, uint64_t iteration, const cairn_save_options *options) {
    test_state_fill(&me->state, iteration);
    CHECK_OK(me, cairn_save_async(me->store, iteration, me->state.handle, options, &me->error));
}

/* The head, as another program would find it now. */
static uint64_t head_on_disk(test_rank *me) {
    test_rank reader = {0};
    CHECK_OK(me, cairn_open(test_format("node%d", me->rank).text, NULL, &reader.store, &me->error));
    uint64_t head = test_info(&reader).head;
    test_close(&reader);
    return head;
}

/* Overwrite and free the state as early as the header allows, in every way of saving. */
static void check_snapshots(test_rank *me, uint64_t staging_bytes) {
    for (uint64_t way = 0; way < 4; way++) {
        bool lazy = way & 1;
        me->one_thread = way & 2;
        test_context("way %d", (int)way);
        test_open(me, OPTIONS(cairn_options, .staging_bytes = staging_bytes));
        hold_state(me);
        test_set_text(me, "cursor", "before", CAIRN_PER_RANK);
        start_save(me, way + 1, lazy ? LAZY : NULL);
        test_set_text(me, "cursor", "after", CAIRN_PER_RANK);
        if (lazy) {
            CHECK_HOLDS(me, way + 1);
            cairn_fence(me->store);
        }
        test_state_fill(&me->state, 99);

        hold_state(me);
        test_set_text(me, "cursor", "", CAIRN_PER_RANK);
        LOAD(me, "latest", way + 1);
        CHECK_STRING(test_get_text(me, "cursor").text, "before");
    }
}

static void a_snapshot_is_safe_from_later_changes(test_rank *me) {
    check_snapshots(me, 0);
}

static void state_over_the_staging_budget_still_saves(test_rank *me) {
    check_snapshots(me, 2 * MIB + 1);
}

static void a_budget_below_one_chunk_still_saves(test_rank *me) {
    check_snapshots(me, 1);
}

static void a_lazy_save_outlives_its_state_handle_and_options(test_rank *me) {
    char note[] = "kept";
    char name[] = "loss";
    cairn_metric metric = {name, 2};
    cairn_history *history = NULL;
    test_open(me, NULL);
    hold_state(me);
    start_save(me, 1,
               OPTIONS(cairn_save_options, .lazy = true, .note = note, .metrics = &metric,
                       .metric_count = 1));
    cairn_state_free(me->state.handle);
    me->state.handle = NULL;
    note[0] = name[0] = '?';
    metric.value = 3;
    CHECK_OK(me, cairn_wait(me->store, &me->error));

    CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
    CHECK_STRING(history->items[0]->note, "kept");
    CHECK_STRING(history->items[0]->metrics[0].name, "loss");
    CHECK(history->items[0]->metrics[0].value == 2);
    cairn_free(history);
    hold_state(me);
    LOAD(me, "latest", 1);
}

static void a_save_commits_with_no_further_call(test_rank *me) {
    test_open(me, NULL);
    hold_state(me);
    test_save(me, 1);
    start_save(me, 2, NULL);
    for (int waited = 0; head_on_disk(me) != 2; waited++) {
        CHECK(waited < TEST_TIMEOUT * 100);
        CHECK_BETWEEN(test_info(me).head, 1, 2);
        usleep(10000);
    }
}

static void a_group_bound_to_one_thread_commits_in_the_next_call(test_rank *me) {
    me->one_thread = true;
    test_open(me, NULL);
    hold_state(me);
    test_save(me, 1);
    start_save(me, 2, NULL);
    CHECK_EQUAL(head_on_disk(me), 1);
    test_barrier(me);
    test_close(me);
    CHECK_EQUAL(head_on_disk(me), 2);
}

static void a_second_writer_is_refused_while_a_save_is_in_flight(test_rank *me) {
    cairn_store *other = NULL;
    me->one_thread = true;
    test_open(me, NULL);
    hold_state(me);
    test_save(me, 1);
    start_save(me, 2, NULL);
    CHECK_OK(me, cairn_open(test_format("node%d", me->rank).text,
                            OPTIONS(cairn_options, .timeout = 0.1), &other, &me->error));
    CHECK_REFUSED(me, cairn_rollback(other, "1", NULL, NULL, NULL, &me->error), CAIRN_BUSY, "node");
    CHECK_OK(me, cairn_close(other, &me->error));
    test_barrier(me);
    LOAD(me, "latest", 2);
}

static cairn_status make_next_call(test_rank *me, int which) {
    cairn_store *store = me->store;
    switch (which) {
    case 0:
        return cairn_wait(store, &me->error);
    case 1:
        return cairn_save(store, 3, me->state.handle, NULL, &me->error);
    case 2:
        return cairn_save_async(store, 3, me->state.handle, NULL, &me->error);
    case 3:
        return cairn_load(store, "latest", me->state.handle, NULL, NULL, &me->error);
    case 4:
        return cairn_tag(store, "latest", "late", false, &me->error);
    default:
        me->store = NULL;
        return cairn_close(store, &me->error);
    }
}

static void an_error_surfaces_once_at_the_next_call_which_does_nothing_else(test_rank *me) {
    test_add(me, test_whole("w", CAIRN_U8, SHAPE(1000)));
    test_open(me, NULL);
    test_save(me, 1);
    for (int round = 0; round < 12; round++) {
        me->one_thread = round % 2;
        test_context("round %d", round);
        test_open(me, NULL);
        test_state_fill(&me->state, 2 + (uint64_t)me->rank);
        CHECK_OK(me, cairn_save_async(me->store, 2, me->state.handle, NULL, &me->error));
        test_state_fill(&me->state, 7);
        CHECK_ALL_FAIL(me, make_next_call(me, round / 2), CAIRN_MISMATCH, "\"w\"");
        CHECK_HOLDS(me, 7);

        test_open(me, NULL);
        CHECK_STRING(test_log(me, NULL).text, "1");
        CHECK_EQUAL(test_version(me, "latest").tags.count, 0);
    }
}

static void bad_arguments_on_one_rank_fail_the_call_itself_on_all(test_rank *me) {
    const cairn_save_options *odd[] = {
        NULL, &(cairn_save_options){.lazy = true},
        OPTIONS(cairn_save_options, .lazy = true, .metric_count = 1)};
    test_add(me, test_whole("w", CAIRN_U8, SHAPE(1000)));
    for (size_t round = 0; round < 2 * COUNT(odd); round++) {
        const cairn_save_options *options = me->rank == 0 ? odd[round / 2] : LAZY;
        me->one_thread = round % 2;
        test_context("round %zu", round);
        test_open(me, NULL);
        CHECK_ALL_FAIL(me, cairn_save_async(me->store, 1, me->state.handle, options, &me->error),
                       CAIRN_INVALID, "");
        CHECK_OK(me, cairn_wait(me->store, &me->error));
        CHECK_STRING(test_log(me, NULL).text, "");
    }
}

static void a_storm_of_saves_commits_in_the_background(test_rank *me) {
    storm_of_saves(me);
}

static void a_storm_of_saves_commits_on_the_callers_thread(test_rank *me) {
    me->one_thread = true;
    storm_of_saves(me);
}

static uint64_t traffic(test_rank *me) {
    cairn_store_info info = test_info(me);
    return info.bytes_sent + info.bytes_received;
}

/* Each rank holds `shards` rows of one tensor. Returns what the first and third saves exchange. */
static void measure_saves(test_rank *me, uint64_t shards, uint64_t exchanged[2]) {
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(shards * (uint64_t)me->ranks, 4));
    test_state_reset(&me->state);
    for (uint64_t i = 0; i < shards; i++)
        test_add(me, test_slice(w, 0, i * (uint64_t)me->ranks + (uint64_t)me->rank, 1));
    test_add(me, test_whole("replicated", CAIRN_F32, SHAPE(4)));
    test_open_at(me, test_format("%d/node%d", (int)shards, me->rank).text,
                 OPTIONS(cairn_options, .copies = 1));
    for (uint64_t iteration = 1; iteration <= 3; iteration++) {
        uint64_t before = traffic(me);
        test_set_text(me, "cursor", &"12345"[iteration], CAIRN_PER_RANK);
        test_save(me, iteration);
        exchanged[iteration > 1] = traffic(me) - before;
    }
}

static void an_unchanged_layout_is_not_exchanged_again(test_rank *me) {
    uint64_t few[2];
    uint64_t many[2];
    measure_saves(me, 10, few);
    measure_saves(me, 2000, many);
    CHECK(many[0] > few[0] + 2000);
    CHECK_BETWEEN(many[1], 1, few[1] + 64);
}

static void a_polled_save_ends_and_tells_its_version(test_rank *me) {
    test_open(me, NULL);
    hold_state(me);
    cairn_version_info *saved = NULL;
    CHECK_REFUSED(me, cairn_last_saved(me->store, &saved, &me->error), CAIRN_NOT_FOUND, "saved no");
    test_save(me, 10);
    start_save(me, 20, NULL);
    while (!cairn_poll(me->store)) usleep(1000);
    CHECK_EQUAL(head_on_disk(me), 2);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    CHECK_OK(me, cairn_last_saved(me->store, &saved, &me->error));
    CHECK(saved->version == 2 && saved->iteration == 20);
    test_save(me, 30);
    LOAD(me, test_format("id:%s", saved->id).text, 20);
    cairn_free(saved);
    CHECK_REFUSED(me, test_try_load(me, "id:0000000000000001", NULL, NULL), CAIRN_NOT_FOUND,
                  "no version has the id");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_snapshot_is_safe_from_later_changes),
        TEST_ON(2, state_over_the_staging_budget_still_saves),
        TEST_ON(1, a_budget_below_one_chunk_still_saves),
        TEST_ON(2, a_lazy_save_outlives_its_state_handle_and_options),
        TEST_ON(2, a_save_commits_with_no_further_call),
        TEST_ON(2, a_polled_save_ends_and_tells_its_version),
        TEST_ON(2, a_group_bound_to_one_thread_commits_in_the_next_call),
        TEST_ON(2, a_second_writer_is_refused_while_a_save_is_in_flight),
        TEST_ON(2, an_error_surfaces_once_at_the_next_call_which_does_nothing_else),
        TEST_ON(2, bad_arguments_on_one_rank_fail_the_call_itself_on_all),
        TEST_ON_DISK(2, a_storm_of_saves_commits_in_the_background),
        TEST_ON(2, a_storm_of_saves_commits_on_the_callers_thread),
        TEST_ON(3, an_unchanged_layout_is_not_exchanged_again),
    };
    return TEST_MAIN(tests, argc, argv);
}
