/* Bad input gets a clear error, the same on every rank, and changes nothing. */
#include <string.h>

#include "support/support.h"

#define RANKS 3
#define CULPRIT 1

static test_shard sound(void) {
    return test_whole("sound", CAIRN_F32, SHAPE(6, 2));
}

static void hold_sound_state(test_rank *me) {
    test_state_reset(&me->state);
    test_add_rows(me, sound());
}

/* Make a store with one version, and return a hash of its files. */
static uint64_t begin(test_rank *me) {
    test_open(me, NULL);
    hold_sound_state(me);
    test_save(me, 10);
    return test_files_hash(me);
}

static void check_nothing_changed(test_rank *me, uint64_t files) {
    CHECK_EQUAL(test_files_hash(me), files);
    hold_sound_state(me);
    LOAD(me, "latest", 10);
    test_save(me, 11);
    CHECK_STRING(test_log(me, NULL).text, "11 10");
}

/* The state is refused, also at a second try, and a sound one takes its place. */
#define CHECK_SAVE_FAILS(me, status, ...)                                  \
    (CHECK_ALL_FAIL(me, test_try_save(me, 11, NULL), status, __VA_ARGS__), \
     CHECK_ALL_FAIL(me, test_try_save(me, 11, NULL), status, __VA_ARGS__), hold_sound_state(me))

static void a_gap_is_named(test_rank *me) {
    uint64_t files = begin(me);
    test_shard half = test_whole("half", CAIRN_F32, SHAPE(8, 4));
    if (me->rank < 2) test_add(me, test_split(half, 0, me->rank, 4));
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"half\"", "4");

    test_add(me, test_slice(half, 0, 8, 0));
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"half\"");
    check_nothing_changed(me, files);
}

static void an_overlap_is_named_even_where_it_offsets_a_gap(test_rank *me) {
    uint64_t files = begin(me);
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(6, 4));
    test_add(me, test_slice(w, 0, (uint64_t)me->rank, 4));
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"w\"", "overlap");

    const uint64_t offsets[RANKS] = {0, 1, 4};
    test_add(me, test_slice(w, 0, offsets[me->rank], 2));
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"w\"");

    test_add(me, me->rank == CULPRIT ? test_slice(w, 1, 0, 2) : w);
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"w\"", "overlap");
    check_nothing_changed(me, files);
}

static void ranks_must_agree_on_what_a_name_is(test_rank *me) {
    uint64_t files = begin(me);
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(6, 4));
    test_shard per_rank = w;
    per_rank.sharing = CAIRN_PER_RANK;
    const test_shard others[] = {test_whole("w", CAIRN_F32, SHAPE(4, 6)),
                                 test_whole("w", CAIRN_F32, SHAPE(24)),
                                 test_whole("w", CAIRN_I32, SHAPE(6, 4)), per_rank};
    for (size_t i = 0; i < COUNT(others); i++) {
        test_add(me, me->rank == CULPRIT ? others[i] : w);
        CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"w\"");
    }
    if (me->rank == CULPRIT)
        test_set_text(me, "w", "text", CAIRN_REPLICATED);
    else
        test_add(me, test_whole("w", CAIRN_U8, SHAPE(4)));
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"w\"");
    check_nothing_changed(me, files);
}

static void stages_that_share_a_name_are_both_named(test_rank *me) {
    uint64_t files = begin(me);
    test_shard layer = test_whole("layers.0.w", CAIRN_F32, SHAPE(4, 4));
    layer.seed += 1000 * (uint64_t)me->rank;
    if (me->rank > 0) test_add(me, layer);
    CHECK_SAVE_FAILS(me, CAIRN_MISMATCH, "\"layers.0.w\"", " 1", " 2");

    test_set_text(me, "step", me->rank == CULPRIT ? "12" : "11", CAIRN_REPLICATED);
    CHECK_SAVE_FAILS(me, CAIRN_MISMATCH, "\"step\"");
    test_set_text(me, "step", me->rank == CULPRIT ? "110" : "11", CAIRN_REPLICATED);
    CHECK_SAVE_FAILS(me, CAIRN_MISMATCH, "\"step\"");
    check_nothing_changed(me, files);
}

static void one_bit_of_one_replica_fails_the_save(test_rank *me) {
    uint64_t files = begin(me);
    uint8_t *bytes = test_add(me, test_whole("w", CAIRN_U8, SHAPE(3 * MIB + 1)))->data;
    for (uint64_t i = 0; i < 4 * RANKS; i++) {
        bool mine = (int)(i % RANKS) == me->rank;
        bytes[i / RANKS * MIB] ^= mine;
        CHECK_ALL_FAIL(me, cairn_save(me->store, 11, me->state.handle, NULL, &me->error),
                       CAIRN_MISMATCH, "\"w\"");
        bytes[i / RANKS * MIB] ^= mine;
    }
    check_nothing_changed(me, files);
}

/* The culprit's state refused something, and the caller did not look. */
static void check_state_remembers(test_rank *me, cairn_status status) {
    if (me->rank == CULPRIT) CHECK_REFUSED(me, status, CAIRN_INVALID, "");
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_INVALID, "");
    CHECK_HOLDS(me, TEST_BLANK);
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "");
    CHECK_EQUAL(me->error.rank, CULPRIT);
}

#define AXES(...) ((const uint64_t[]){__VA_ARGS__})
#define SHARD(...) \
    { .size = sizeof(cairn_shard), __VA_ARGS__ }
#define BYTES_OF(...) SHARD(.name = "bad", .dtype = CAIRN_U8, .data = memory, __VA_ARGS__)

static void a_malformed_shard_fails_every_use_of_its_state(test_rank *me) {
    const uint64_t huge = UINT64_C(1) << 32;
    const uint64_t zeros[CAIRN_MAX_AXES + 1] = {0};
    char memory[64] = {0};
    char long_name[CAIRN_MAX_NAME + 2] = {0};
    memset(long_name, 'n', CAIRN_MAX_NAME + 1);
    const cairn_shard shards[] = {
        {.name = "bad", .dtype = CAIRN_U8, .data = memory},
        SHARD(.dtype = CAIRN_U8, .data = memory),
        SHARD(.name = "", .dtype = CAIRN_U8, .data = memory),
        SHARD(.name = long_name, .dtype = CAIRN_U8, .data = memory),
        SHARD(.name = "bad", .data = memory),
        SHARD(.name = "bad", .dtype = (cairn_dtype)99, .data = memory),
        SHARD(.name = "bad", .dtype = CAIRN_U8),
        BYTES_OF(.ndim = -1),
        BYTES_OF(.ndim = 1),
        BYTES_OF(.ndim = CAIRN_MAX_AXES + 1, .shape = zeros),
        BYTES_OF(.sharing = (cairn_sharing)3),
        BYTES_OF(.memory = (cairn_memory)3),
        BYTES_OF(.memory = CAIRN_FILE, .fd = -1),
        BYTES_OF(.memory = CAIRN_FILE, .file_offset = UINT64_MAX),
        BYTES_OF(.ndim = 1, .shape = AXES(4), .offset = AXES(5)),
        BYTES_OF(.ndim = 1, .shape = AXES(4), .offset = AXES(2), .extent = AXES(3)),
        BYTES_OF(.ndim = 1, .shape = AXES(4), .offset = AXES(2), .extent = AXES(UINT64_MAX)),
        BYTES_OF(.ndim = 2, .shape = AXES(huge, huge), .extent = AXES(1, 1)),
        BYTES_OF(.ndim = 1, .shape = AXES(CAIRN_MAX_BYTES + 1), .extent = AXES(1)),
        BYTES_OF(.ndim = 1, .shape = AXES(4), .extent = AXES(2), .sharing = CAIRN_PER_RANK),
        SHARD(.name = "bad", .dtype = CAIRN_F64, .data = memory, .ndim = 1,
              .shape = AXES(UINT64_C(1) << 61), .extent = AXES(1)),
        SHARD(.name = "bad", .dtype = CAIRN_F4, .data = memory, .ndim = 1, .shape = AXES(3)),
        SHARD(.name = "bad", .dtype = CAIRN_F4, .data = memory, .ndim = 1, .shape = AXES(4),
              .offset = AXES(1), .extent = AXES(2)),
        SHARD(.name = "bad", .dtype = CAIRN_F6_E2M3, .data = memory, .ndim = 2, .shape = AXES(2, 6),
              .extent = AXES(2, 4)),
    };
    uint64_t files = begin(me);
    for (size_t i = 0; i <= COUNT(shards); i++) {
        const cairn_shard *shard = i < COUNT(shards) ? &shards[i] : NULL;
        test_context("shard %zu", i);
        check_state_remembers(me, me->rank == CULPRIT
                                      ? cairn_state_add(me->state.handle, shard, &me->error)
                                      : CAIRN_OK);
    }
    check_nothing_changed(me, files);
}

static void a_malformed_range_or_value_fails_every_use_of_its_state(test_rank *me) {
    char memory[8] = {0};
    const cairn_shard whole = BYTES_OF(.ndim = 1, .shape = AXES(8));
    const cairn_shard box = BYTES_OF(.ndim = 1, .shape = AXES(8), .offset = AXES(0));
    const struct {
        const cairn_shard *shard;
        uint64_t first, count;
    } ranges[] = {{&whole, 9, 0}, {&whole, 4, 5}, {&whole, 2, UINT64_MAX}, {&box, 0, 8}};
    const cairn_value *values[] = {
        NULL,
        OPTIONS(cairn_value, .data = memory),
        OPTIONS(cairn_value, .name = "bad", .length = 1),
        OPTIONS(cairn_value, .name = "bad", .data = memory, .length = CAIRN_MAX_VALUE + 1),
        OPTIONS(cairn_value, .name = "bad", .sharing = (cairn_sharing)3),
    };
    uint64_t files = begin(me);
    for (size_t i = 0; i < COUNT(ranges) + COUNT(values); i++) {
        cairn_state *state = me->state.handle;
        cairn_status status = CAIRN_OK;
        test_context("entry %zu", i);
        if (me->rank == CULPRIT && i < COUNT(ranges))
            status = cairn_state_add_flat(state, ranges[i].shard, ranges[i].first, ranges[i].count,
                                          &me->error);
        else if (me->rank == CULPRIT)
            status = cairn_state_set_value(state, values[i - COUNT(ranges)], &me->error);
        check_state_remembers(me, status);
    }
    check_nothing_changed(me, files);
}

#define METRICS(...)                                \
    .metrics = (const cairn_metric[]){__VA_ARGS__}, \
    .metric_count = COUNT(((const cairn_metric[]){__VA_ARGS__}))

static void bad_arguments_of_a_save_are_refused(test_rank *me) {
    char long_label[CAIRN_MAX_LABEL + 2] = {0};
    memset(long_label, 'n', CAIRN_MAX_LABEL + 1);
    const cairn_save_options *options[] = {
        &(cairn_save_options){.note = "no size"},
        OPTIONS(cairn_save_options, .metric_count = 1),
        OPTIONS(cairn_save_options, METRICS({NULL, 1})),
        OPTIONS(cairn_save_options, METRICS({"", 1})),
        OPTIONS(cairn_save_options, METRICS({long_label, 1})),
        OPTIONS(cairn_save_options, METRICS({"loss", 1}, {"loss", 2})),
        OPTIONS(cairn_save_options, .tag = "latest"),
        OPTIONS(cairn_save_options, .tag = long_label),
        OPTIONS(cairn_save_options, .new_root = me->rank == CULPRIT),
    };
    uint64_t files = begin(me);
    for (size_t i = 0; i < COUNT(options); i++) {
        test_context("options %zu", i);
        CHECK_ALL_FAIL(me, test_try_save(me, 11, options[i]), CAIRN_INVALID, "");
    }
    test_context("arguments");
    CHECK_ALL_FAIL(me, test_try_save(me, me->rank == CULPRIT ? 12 : 11, NULL), CAIRN_INVALID,
                   "must match");
    CHECK_ALL_FAIL(me, test_try_save(me, 9, NULL), CAIRN_INVALID, "9", "10");
    const cairn_state *state = me->rank == CULPRIT ? NULL : me->state.handle;
    CHECK_ALL_FAIL(me, cairn_save(me->store, 11, state, NULL, &me->error), CAIRN_INVALID, "state");
    CHECK_EQUAL(cairn_save(me->store, 11, state, NULL, NULL), CAIRN_INVALID);
    CHECK_EQUAL(cairn_save(NULL, 11, state, NULL, NULL), CAIRN_INVALID);
    check_nothing_changed(me, files);
}

static void bad_arguments_of_a_load_are_refused(test_rank *me) {
    bool odd = me->rank == CULPRIT;
    const cairn_load_options *options[] = {
        &(cairn_load_options){.size = odd ? 0 : sizeof(cairn_load_options)},
        OPTIONS(cairn_load_options, .per_rank = (cairn_per_rank)3),
        OPTIONS(cairn_load_options, .exact = odd),
        OPTIONS(cairn_load_options, .peek = odd),
        OPTIONS(cairn_load_options, .renames = odd ? "drop a" : "drop b"),
    };
    uint64_t files = begin(me);
    for (size_t i = 0; i < COUNT(options); i++) {
        test_context("options %zu", i);
        CHECK_ALL_FAIL(me, test_try_load(me, NULL, options[i], NULL), CAIRN_INVALID, "");
    }
    test_context("arguments");
    CHECK_ALL_FAIL(me, test_try_load(me, odd ? "10" : "@1", NULL, NULL), CAIRN_INVALID, "");
    CHECK_ALL_FAIL(
        me, cairn_load(me->store, NULL, odd ? NULL : me->state.handle, NULL, NULL, &me->error),
        CAIRN_INVALID, "state");
    CHECK_ALL_FAIL(
        me, cairn_rollback(me->store, "10", odd ? NULL : me->state.handle, NULL, NULL, &me->error),
        CAIRN_INVALID, "");
    CHECK_ALL_FAIL(me, cairn_tag(me->store, "10", odd ? "a" : "b", false, &me->error),
                   CAIRN_INVALID, "");
    CHECK_HOLDS(me, TEST_BLANK);
    check_nothing_changed(me, files);
}

static void a_wrong_shape_on_one_rank_changes_no_buffer_on_any(test_rank *me) {
    uint64_t files = begin(me);
    if (me->rank == CULPRIT) {
        test_state_reset(&me->state);
        test_add(me, test_whole("sound", CAIRN_F32, SHAPE(2, 6)));
    }
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "\"sound\"");
    CHECK(!me->error.buffers_changed);
    CHECK_HOLDS(me, TEST_BLANK);

    test_state_reset(&me->state);
    test_set_text(me, "sound", "", CAIRN_REPLICATED);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "\"sound\"");
    check_nothing_changed(me, files);
}

static void a_refused_first_save_leaves_no_version(test_rank *me) {
    test_open(me, NULL);
    test_add(me, test_slice(sound(), 0, 0, 1));
    CHECK_SAVE_FAILS(me, CAIRN_INVALID, "\"sound\"");
    test_open(me, NULL);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_EMPTY, "");
    test_save(me, 1);
    CHECK_EQUAL(test_version(me, "latest").version, 1);
}

static void the_lowest_failing_rank_speaks_for_all(test_rank *me) {
    test_open(me, NULL);
    CHECK_OK(me, cairn_agree(me->store, CAIRN_OK, &me->error));
    me->error = (cairn_error){.status = CAIRN_ABORTED};
    memcpy(me->error.message, me->rank == 1 ? "first" : "other", 5);
    CHECK_ALL_FAIL(me, cairn_agree(me->store, me->rank ? CAIRN_ABORTED : CAIRN_OK, &me->error),
                   CAIRN_ABORTED, "first");
    CHECK_EQUAL(me->error.rank, 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(RANKS, a_gap_is_named),
        TEST_ON(RANKS, an_overlap_is_named_even_where_it_offsets_a_gap),
        TEST_ON(RANKS, ranks_must_agree_on_what_a_name_is),
        TEST_ON(RANKS, stages_that_share_a_name_are_both_named),
        TEST_ON(RANKS, one_bit_of_one_replica_fails_the_save),
        TEST_ON(RANKS, a_malformed_shard_fails_every_use_of_its_state),
        TEST_ON(RANKS, a_malformed_range_or_value_fails_every_use_of_its_state),
        TEST_ON(RANKS, bad_arguments_of_a_save_are_refused),
        TEST_ON(RANKS, bad_arguments_of_a_load_are_refused),
        TEST_ON(RANKS, a_wrong_shape_on_one_rank_changes_no_buffer_on_any),
        TEST_ON(RANKS, a_refused_first_save_leaves_no_version),
        TEST_ON(RANKS, the_lowest_failing_rank_speaks_for_all),
    };
    return TEST_MAIN(tests, argc, argv);
}
