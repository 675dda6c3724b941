/* Following a store that another handle writes. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/cluster.h"

/* Three chunks, which end in the middle of rows. */
#define STEPPED test_drifting(test_whole("weights", CAIRN_BF16, SHAPE(1203, 1001)))
#define FROZEN test_whole("frozen", CAIRN_F32, SHAPE(300, 1000))

#define WRITER(...) OPTIONS(cairn_options, .threads = 2, .delta = true, __VA_ARGS__)
#define SAVE(me, step) BETWEEN_CALLS(me, stepped_save(WRITER(), 1, step))

/* Save that step of the weights, in so many column shards, through a handle of its own. Local. */
static void stepped_save(const cairn_options *options, int columns, uint64_t step) {
    test_state state = {0};
    test_state_reset(&state);
    test_shard_fill(test_state_add(&state, FROZEN), 1);
    for (int i = 0; i < columns; i++)
        test_shard_fill(test_state_add(&state, test_split(STEPPED, 1, i, columns)), step);
    cairn_store *store = NULL;
    cairn_error error;
    if (cairn_open("run", options, &store, &error) != CAIRN_OK ||
        cairn_save(store, step, state.handle, NULL, &error) != CAIRN_OK ||
        cairn_close(store, &error) != CAIRN_OK) {
        FAIL("%s", error.message);
    }
    test_state_free(&state);
}

struct follower {
    test_rank *me;
    test_shard *weights;
    const cairn_follow_options *options;
    char after[17];
    test_text changed;
    uint64_t bytes; /* That the last step read. */
};

static struct follower follow_with(test_rank *me, test_shard weights) {
    test_open_at(me, "run", NULL);
    test_add(me, FROZEN);
    return (struct follower){me, .weights = test_add(me, weights)};
}

/* Returns the iteration that it came to, which the weights must then hold, or 0 for none. */
static uint64_t next_within(struct follower *follower, double timeout) {
    test_rank *me = follower->me;
    uint64_t before = test_info(me).bytes_read;
    cairn_report *report = NULL;
    CHECK_OK(me, cairn_follow(me->store, follower->after[0] ? follower->after : NULL, timeout,
                              me->state.handle, follower->options, &report, &me->error));
    follower->bytes = test_info(me).bytes_read - before;
    if (report == NULL) return 0;
    uint64_t iteration = report->iteration;
    memcpy(follower->after, report->id, sizeof follower->after);
    follower->changed = test_join(report->changed);
    cairn_free(report);
    CHECK(follower->weights->dtype != CAIRN_BF16 || test_shard_holds(follower->weights, iteration));
    CHECK(test_shard_holds(me->state.shards[0], 1));
    return iteration;
}

/* The deltas of a step are about a thirtieth of the weights. */
static bool read_only_deltas(const struct follower *follower, uint64_t steps) {
    test_shard whole = STEPPED;
    return follower->bytes > 0 && follower->bytes < steps * test_shard_bytes(&whole) / 20;
}

static uint64_t next(struct follower *follower) {
    return next_within(follower, 0);
}

static void roll_back(const char *selector) {
    cairn_store *store = NULL;
    CHECK_EQUAL(cairn_open("run", NULL, &store, NULL), CAIRN_OK);
    CHECK_EQUAL(cairn_rollback(store, selector, NULL, NULL, NULL, NULL), CAIRN_OK);
    CHECK_EQUAL(cairn_close(store, NULL), CAIRN_OK);
}

static void the_head_comes_first_and_then_each_newer_version(test_rank *me) {
    struct follower follower = follow_with(me, STEPPED);
    CHECK_EQUAL(next_within(&follower, 0.05), 0);
    CHECK(!test_exists("run"));
    for (uint64_t step = 1; step <= 2; step++) SAVE(me, step);
    CHECK_EQUAL(next(&follower), 2);
    CHECK_STRING(follower.changed.text, "frozen weights");
    CHECK_EQUAL(next(&follower), 0);

    for (uint64_t step = 3; step <= 5; step++) SAVE(me, step);
    uint64_t files = test_files_hash(me);
    for (uint64_t step = 3; step <= 5; step++) {
        CHECK_EQUAL(next(&follower), step);
        CHECK_STRING(follower.changed.text, "weights");
        CHECK(read_only_deltas(&follower, 1));
    }
    CHECK_EQUAL(next(&follower), 0);
    CHECK_EQUAL(test_files_hash(me), files);

    follower.options = OPTIONS(cairn_follow_options, .newest = true);
    for (uint64_t step = 6; step <= 8; step++) SAVE(me, step);
    CHECK_EQUAL(next(&follower), 8);
    CHECK(read_only_deltas(&follower, 3));
}

static void any_other_sharding_reads_only_deltas(test_rank *me) {
    for (int axis = 0; axis < 2; axis++) {
        test_state_reset(&me->state);
        struct follower follower = follow_with(me, test_split(STEPPED, axis, me->rank, me->ranks));
        for (uint64_t i = 1; i <= 3; i++) {
            uint64_t step = 3 * (uint64_t)axis + i;
            BETWEEN_CALLS(me, stepped_save(WRITER(), 2, step));
            CHECK_EQUAL(next(&follower), step);
            CHECK_EQUAL(read_only_deltas(&follower, 1), i > 1);
        }
    }
}

static void a_cast_is_read_in_full_and_gives_what_a_load_gives(test_rank *me) {
    test_shard wide = STEPPED;
    wide.dtype = CAIRN_F32;
    struct follower follower = follow_with(me, wide);
    const cairn_load_options *casts = OPTIONS(cairn_load_options, .cast = true);
    follower.options = OPTIONS(cairn_follow_options, .load = casts);
    test_state loaded = {0};
    test_state_reset(&loaded);
    const test_shard *expected = test_state_add(&loaded, wide);
    for (uint64_t step = 1; step <= 2; step++) {
        SAVE(me, step);
        CHECK_EQUAL(next(&follower), step);
        CHECK_OK(me, cairn_load(me->store, "latest", loaded.handle, casts, NULL, &me->error));
        CHECK(memcmp(expected->data, follower.weights->data, test_shard_bytes(expected)) == 0);
    }
    test_state_free(&loaded);
}

static void a_rollback_is_followed(test_rank *me) {
    struct follower follower = follow_with(me, test_split(STEPPED, 1, me->rank, me->ranks));
    for (uint64_t step = 1; step <= 3; step++) SAVE(me, step);
    CHECK_EQUAL(next(&follower), 3);
    BETWEEN_CALLS(me, roll_back("1"));
    CHECK_EQUAL(next(&follower), 1);
    CHECK_EQUAL(next(&follower), 0);
    SAVE(me, 4);
    CHECK_EQUAL(next(&follower), 4);

    BETWEEN_CALLS(me, roll_back("@2"));
    for (uint64_t step = 5; step <= 6; step++) SAVE(me, step);
    CHECK_EQUAL(next(&follower), 6);
}

static void one_that_falls_behind_retention_goes_to_the_head(test_rank *me) {
    const cairn_options *writer =
        WRITER(.retention = OPTIONS(cairn_retention, .keep_last = 2, .keep_every = 3));
    struct follower follower = follow_with(me, STEPPED);
    stepped_save(writer, 1, 1);
    CHECK_EQUAL(next(&follower), 1);
    for (uint64_t step = 2; step <= 3; step++) stepped_save(writer, 1, step);
    CHECK_EQUAL(next(&follower), 2);
    for (uint64_t step = 4; step <= 7; step++) stepped_save(writer, 1, step);
    CHECK_EQUAL(next(&follower), 7);
}

static void buffers_that_were_changed_are_read_again(test_rank *me) {
    struct follower follower = follow_with(me, test_split(STEPPED, 1, me->rank, me->ranks));
    SAVE(me, 1);
    CHECK_EQUAL(next(&follower), 1);
    if (me->rank == 1) {
        ((uint8_t *)me->state.shards[0]->data)[77] ^= 1;
        ((uint8_t *)follower.weights->data)[test_shard_bytes(follower.weights) - 1] ^= 1;
    }
    SAVE(me, 2);
    CHECK_EQUAL(next(&follower), 2);
    CHECK_STRING(follower.changed.text, "frozen weights");
}

static void a_version_with_the_same_bytes_reads_none_in_any_sharding_or_dtype(test_rank *me) {
    test_shard part = test_split(STEPPED, 0, me->rank, me->ranks);
    if (me->rank == 1) part.dtype = CAIRN_F32;
    struct follower follower = follow_with(me, part);
    follower.options =
        OPTIONS(cairn_follow_options, .load = OPTIONS(cairn_load_options, .cast = true));
    for (int round = 0; round < 2; round++) {
        BETWEEN_CALLS(me, stepped_save(WRITER(), 3, 1));
        CHECK_EQUAL(next(&follower), 1);
    }
    CHECK_EQUAL(follower.bytes, 0);
    CHECK_STRING(follower.changed.text, "");

    BETWEEN_CALLS(me, stepped_save(WRITER(), 2, 1));
    CHECK_EQUAL(next(&follower), 1);
    CHECK_STRING(follower.changed.text, "");
}

static void a_rank_that_cannot_see_the_store_is_served_by_its_peer(test_rank *me) {
    test_open_at(me, me->rank == 0 ? "run" : "elsewhere", NULL);
    test_add(me, FROZEN);
    struct follower follower = {me, .weights =
                                        test_add(me, test_split(STEPPED, 1, me->rank, me->ranks))};
    for (uint64_t step = 1; step <= 3; step++) {
        SAVE(me, step);
        CHECK_EQUAL(next(&follower), step);
    }
    CHECK_STRING(follower.changed.text, "weights");
}

static void tied_names_are_both_reported(test_rank *me) {
    test_open_at(me, "run", NULL);
    cairn_shard tied = test_describe(test_add(me, WEIGHTS));
    tied.name = "tied";
    CHECK_OK(me, cairn_state_add(me->state.handle, &tied, &me->error));
    test_save(me, 1);
    for (int round = 0; round < 2; round++) {
        if (round == 1) test_state_fill(&me->state, TEST_BLANK);
        cairn_report *report = NULL;
        CHECK_OK(me, cairn_load(me->store, "1", me->state.handle,
                                OPTIONS(cairn_load_options, .update = true), &report, &me->error));
        CHECK_STRING(test_join(report->changed).text, round == 1 ? "tied weights" : "");
        CHECK_HOLDS(me, 1);
        cairn_free(report);
    }
}

static void a_damaged_version_is_skipped_unless_it_is_the_newest(test_rank *me) {
    struct follower follower = follow_with(me, STEPPED);
    SAVE(me, 1);
    CHECK_EQUAL(next(&follower), 1);
    test_state other = {0};
    test_state_reset(&other);
    test_shard_fill(test_state_add(&other, FROZEN), 1);
    test_shard *weights = test_state_add(&other, STEPPED);
    test_shard_fill(weights, 2);
    CHECK_OK(me, cairn_save(me->store, 2, other.handle, NULL, &me->error));
    rot_shard("run", *weights, 2);
    test_state_free(&other);

    cairn_report *report = NULL;
    CHECK_REFUSED(
        me, cairn_follow(me->store, follower.after, 0, me->state.handle, NULL, &report, &me->error),
        CAIRN_DAMAGED, "iteration 2", "weights");
    CHECK(me->error.buffers_changed);

    /* The follower had iteration 1, but its buffers no longer do. */
    roll_back("1");
    CHECK_EQUAL(next(&follower), 1);
    CHECK_STRING(follower.changed.text, "frozen weights");
    roll_back("@2");
    SAVE(me, 3);
    CHECK_EQUAL(next(&follower), 3);
    CHECK_CONTAINS(expect_warning(me).text, "skipped a version", "iteration 2");
}

enum { LAST_STEP = 12 };

static void *write_and_prune(void *unused) {
    for (uint64_t step = 1; step <= LAST_STEP; step++)
        stepped_save(WRITER(.retention = KEEP_ONE), 1, step);
    return unused;
}

static void a_writer_may_prune_what_is_being_read(test_rank *me) {
    struct follower follower = follow_with(me, test_split(STEPPED, 0, me->rank, me->ranks));
    pthread_t writer;
    bool writes = me->rank == 0;
    CHECK(!writes || pthread_create(&writer, NULL, write_and_prune, NULL) == 0);
    for (uint64_t step = 0, earlier = 0; step < LAST_STEP; earlier = step) {
        step = next_within(&follower, TEST_TIMEOUT);
        CHECK(step > earlier);
    }
    if (writes) pthread_join(writer, NULL);
}

static void bad_arguments_are_refused(test_rank *me) {
    cairn_report *report = NULL;
    test_open_at(me, "run", NULL);
    CHECK_ALL_FAIL(me, cairn_follow(me->store, "latest", 0, NULL, NULL, &report, &me->error),
                   CAIRN_INVALID, "a version's id");
    CHECK_ALL_FAIL(me, cairn_follow(me->store, NULL, NAN, NULL, NULL, &report, &me->error),
                   CAIRN_INVALID, "timeout");
    CHECK_ALL_FAIL(me, cairn_follow(me->store, NULL, 0, NULL, NULL, NULL, &me->error),
                   CAIRN_INVALID, "`report` is NULL");
    const char *after = me->rank == 0 ? NULL : "0123456789abcdef";
    CHECK_ALL_FAIL(me, cairn_follow(me->store, after, 0, NULL, NULL, &report, &me->error),
                   CAIRN_INVALID, "the call that they make");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, the_head_comes_first_and_then_each_newer_version),
        TEST_ON(3, any_other_sharding_reads_only_deltas),
        TEST_ON(1, a_cast_is_read_in_full_and_gives_what_a_load_gives),
        TEST_ON(2, a_rollback_is_followed),
        TEST_ON(1, one_that_falls_behind_retention_goes_to_the_head),
        TEST_ON(2, buffers_that_were_changed_are_read_again),
        TEST_ON(2, a_version_with_the_same_bytes_reads_none_in_any_sharding_or_dtype),
        TEST_ON(2, a_rank_that_cannot_see_the_store_is_served_by_its_peer),
        TEST_ON(1, tied_names_are_both_reported),
        TEST_ON(1, a_damaged_version_is_skipped_unless_it_is_the_newest),
        TEST_ON(2, a_writer_may_prune_what_is_being_read),
        TEST_ON(2, bad_arguments_are_refused),
    };
    return TEST_MAIN(tests, argc, argv);
}
