/* The kinds of state: dtypes, casts, flat ranges, replicas, values and ranges of files. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

static void add_every_dtype(test_rank *me, int axis) {
    for (cairn_dtype dtype = CAIRN_BOOL; dtype <= CAIRN_F4; dtype++) {
        test_shard whole = test_whole(cairn_dtype_name(dtype), dtype, SHAPE(5, 24));
        test_add(me, test_split(whole, axis, me->rank, me->ranks));
    }
}

static void every_dtype_is_resharded_bit_for_bit(test_rank *me) {
    test_open(me, NULL);
    add_every_dtype(me, 0);
    test_save(me, 1);
    if (!test_restart(me, 2)) return;
    test_open(me, NULL);
    add_every_dtype(me, 1);
    LOAD(me, "latest", 1);
}

/* Three bytes hold four of these elements, so a chunk ends inside one. */
static void packed_elements_cross_chunks(test_rank *me) {
    test_shard six = test_whole("six", CAIRN_F6_E3M2, SHAPE(3001, 1000));
    test_shard odd_rows = test_whole("odd_rows", CAIRN_F4, SHAPE(8, 3));
    test_open(me, NULL);
    test_add_rows(me, six);
    test_add_rows(me, odd_rows);
    test_save(me, 1);

    test_state_reset(&me->state);
    test_add(me, test_slice(six, 1, 4 + 400 * (uint64_t)me->rank, 596));
    test_add(me, test_slice(odd_rows, 0, 2, 4));
    LOAD(me, "latest", 1);
}

static void another_dtype_is_refused_unless_floats_are_cast(test_rank *me) {
    const cairn_load_options *cast = OPTIONS(cairn_load_options, .cast = true);
    /* The second and third lie halfway between two bf16 numbers. */
    const float saved[] = {1.0F, 1.00390625F, 1.01171875F, -3.14159F, INFINITY, 1e-45F};
    const uint16_t rounded[] = {0x3f80, 0x3f80, 0x3f82, 0xc049, 0x7f80, 0x0000};
    test_open(me, NULL);
    const test_shard *rows = test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(6)));
    memcpy(rows->data, saved + rows->offset[0], test_shard_bytes(rows));
    test_add(me, test_whole("count", CAIRN_I32, SHAPE(2)));
    test_save_as_is(me, 1);

    test_state_reset(&me->state);
    test_add(me, test_whole("w", CAIRN_I32, SHAPE(6)));
    CHECK_ALL_FAIL(me, test_try_load(me, NULL, NULL, NULL), CAIRN_MISMATCH, "\"w\"", "F32", "I32");
    CHECK_ALL_FAIL(me, test_try_load(me, NULL, cast, NULL), CAIRN_MISMATCH, "\"w\"", "F32", "I32");
    test_state_reset(&me->state);
    test_add(me, test_whole("count", CAIRN_F32, SHAPE(2)));
    CHECK_ALL_FAIL(me, test_try_load(me, NULL, cast, NULL), CAIRN_MISMATCH, "\"count\"");

    cairn_report *report = NULL;
    test_state_reset(&me->state);
    const test_shard *narrow = test_add(me, test_whole("w", CAIRN_BF16, SHAPE(6)));
    test_add(me, test_whole("count", CAIRN_I32, SHAPE(2)));
    CHECK_ALL_FAIL(me, test_try_load(me, NULL, NULL, NULL), CAIRN_MISMATCH, "\"w\"", "BF16");
    CHECK_HOLDS(me, TEST_BLANK);
    CHECK_OK(me, test_try_load(me, NULL, cast, &report));
    CHECK(memcmp(narrow->data, rounded, sizeof rounded) == 0);
    CHECK_STRING(test_join(report->cast).text, "w");
    cairn_free(report);
}

static void a_cast_spans_chunks_peers_and_columns(test_rank *me) {
    test_shard saved = test_whole("w", CAIRN_F32, SHAPE(1501, 700));
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    test_add_rows(me, saved);
    test_save(me, 1);

    test_state_reset(&me->state);
    test_shard columns = test_split(saved, 1, me->rank, me->ranks);
    float *expected = columns.data = test_alloc(test_shard_bytes(&columns));
    test_shard_fill(&columns, 1);
    columns.dtype = CAIRN_F64;
    const double *wide = test_add(me, columns)->data;
    CHECK_OK(me, test_try_load(me, NULL, OPTIONS(cairn_load_options, .cast = true), NULL));
    for (size_t i = 0; i < test_shard_bytes(&columns) / sizeof *wide; i++)
        CHECK(wide[i] == (double)expected[i]);
    free(expected);
}

/* Add this rank's range of the flattened tensor, in a buffer that holds all of it. */
static void add_flat(test_rank *me, test_shard *whole, const uint64_t *cuts) {
    uint64_t first = cuts[me->rank];
    cairn_shard range = test_describe(whole);
    range.offset = range.extent = NULL;
    range.data = (int32_t *)whole->data + first;
    CHECK_OK(me, cairn_state_add_flat(me->state.handle, &range, first, cuts[me->rank + 1] - first,
                                      &me->error));
}

static void flat_ranges_save_and_load_as_boxes_do(test_rank *me) {
    enum { ELEMENTS = 3 * 4 * 5 };
    const uint64_t cuts[][5] = {{0, 15, 30, 45, 60}, {0, 1, 59, 59, 60}, {0, 7, 9, 40, 60}};
    int32_t right[ELEMENTS];
    int32_t buffer[ELEMENTS];
    test_shard whole = test_whole("flat", CAIRN_I32, SHAPE(3, 4, 5));
    test_open(me, NULL);
    for (size_t round = 0; round < COUNT(cuts); round++) {
        test_state_reset(&me->state);
        whole.data = right;
        test_shard_fill(&whole, round + 1);
        add_flat(me, &whole, cuts[round]);
        test_save(me, round + 1);

        test_state_reset(&me->state);
        test_add(me, test_split(whole, 2, me->rank, me->ranks));
        LOAD(me, "latest", round + 1);

        const uint64_t *other = cuts[(round + 1) % COUNT(cuts)];
        test_state_reset(&me->state);
        whole.data = memset(buffer, 0, sizeof buffer);
        add_flat(me, &whole, other);
        CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
        for (uint64_t i = 0; i < ELEMENTS; i++)
            CHECK_EQUAL(buffer[i], i >= other[me->rank] && i < other[me->rank + 1] ? right[i] : 0);
    }
}

static void null_offset_and_extent_mean_the_origin_and_the_rest(test_rank *me) {
    uint8_t bytes[] = {1, 2, 3, 4, 5};
    cairn_shard front = {.size = sizeof front, .name = "w", .dtype = CAIRN_U8, .ndim = 1};
    front.shape = (uint64_t[]){5};
    cairn_shard back = front;
    front.extent = back.offset = (uint64_t[]){2};
    front.data = bytes + 3;
    back.data = bytes;
    test_open(me, NULL);
    CHECK_OK(me, cairn_state_add(me->state.handle, &back, &me->error));
    CHECK_OK(me, cairn_state_add(me->state.handle, &front, &me->error));
    test_save(me, 1);

    test_state_reset(&me->state);
    const test_shard *whole = test_add(me, test_whole("w", CAIRN_U8, SHAPE(5)));
    CHECK_OK(me, test_try_load(me, NULL, NULL, NULL));
    CHECK(memcmp(whole->data, "\4\5\1\2\3", 5) == 0);
}

static void a_tensor_may_have_the_most_axes(test_rank *me) {
    uint64_t shape[CAIRN_MAX_AXES];
    uint64_t offset[CAIRN_MAX_AXES] = {0};
    uint8_t bytes[] = {1, 2, 3, 4, 5, 6};
    for (int axis = 0; axis < CAIRN_MAX_AXES; axis++) shape[axis] = 1;
    shape[0] = 2;
    shape[CAIRN_MAX_AXES - 1] = 3;

    /* With a name that would fit in a key, were it not for so long an offset. */
    test_text name = test_format("%0400d", 7);
    const cairn_shard *shard =
        OPTIONS(cairn_shard, .name = name.text, .dtype = CAIRN_U8, .data = bytes,
                .ndim = CAIRN_MAX_AXES, .shape = shape, .offset = offset);
    test_open(me, NULL);
    CHECK_OK(me, cairn_state_add(me->state.handle, shard, &me->error));
    test_save(me, 1);

    test_state_reset(&me->state);
    offset[CAIRN_MAX_AXES - 1] = 1;
    CHECK_OK(me, cairn_state_add(me->state.handle, shard, &me->error));
    CHECK_OK(me, test_try_load(me, NULL, NULL, NULL));
    CHECK(memcmp(bytes, "\2\3\5\6\5\6", 6) == 0);
}

static void replicas_are_written_once_by_all_their_holders(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    test_add(me, test_whole("w", CAIRN_U8, SHAPE(8000000)));
    test_save(me, 1);
    CHECK_BETWEEN(test_files_bytes(me), 8000000, 9000000);
    CHECK_BETWEEN(test_tree_bytes(test_format("node%d", me->rank).text), 1500000, 2500000);
    LOAD(me, "latest", 1);
}

static void the_lowest_rank_wins_where_replicas_may_differ(test_rank *me) {
    test_shard mean = test_whole("running_mean", CAIRN_F32, SHAPE(700000));
    test_shard mine = mean;
    mine.sharing = CAIRN_LOWEST_RANK;
    mine.seed += 1000 * (uint64_t)(me->rank - 1);
    test_open(me, NULL);
    if (me->rank > 0) test_add(me, mine);
    test_set_text(me, "host", test_format("host%d", me->rank).text, CAIRN_LOWEST_RANK);
    test_save(me, 1);

    test_state_reset(&me->state);
    test_add(me, mean);
    test_set_text(me, "host", "", CAIRN_LOWEST_RANK);
    LOAD(me, "latest", 1);
    CHECK_STRING(test_get_text(me, "host").text, "host0");
}

static void values_change_length_from_save_to_save(test_rank *me) {
    const size_t lengths[] = {3, 0, 2 * MIB + 5, 1, MIB, 4096};
    uint8_t *bytes = test_alloc(3 * MIB);
    test_random_bytes(&(test_random){7}, bytes, 3 * MIB);
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    for (uint32_t i = 0; i < COUNT(lengths); i++) {
        const cairn_value *value =
            OPTIONS(cairn_value, .name = "rng", .data = bytes + i, .length = lengths[i], .tag = i);
        CHECK_OK(me, cairn_state_set_value(me->state.handle, value, &me->error));
        test_save(me, i);
    }
    for (uint32_t i = 0; i < COUNT(lengths); i++) {
        cairn_value value = {.size = sizeof value};
        CHECK_OK(me, test_try_load(me, test_format("%u", i).text, NULL, NULL));
        CHECK_OK(me, cairn_state_get_value(me->state.handle, "rng", &value, &me->error));
        CHECK_EQUAL(value.tag, i);
        CHECK_EQUAL(value.length, lengths[i]);
        CHECK(value.length == 0 || memcmp(value.data, bytes + i, value.length) == 0);
    }
    free(bytes);
}

static void a_value_is_copied_when_set(test_rank *me) {
    char text[] = "first";
    cairn_value value = {.size = sizeof value};
    test_set_text(me, "note", text, CAIRN_REPLICATED);
    text[0] = 'w';
    CHECK_STRING(test_get_text(me, "note").text, "first");
    CHECK_REFUSED(me, cairn_state_get_value(me->state.handle, "other", &value, &me->error),
                  CAIRN_NOT_FOUND, "other");
}

static void add_file_range(test_rank *me, const test_shard *shard, int fd, uint64_t file_offset) {
    cairn_shard range = test_describe(shard);
    range.memory = CAIRN_FILE;
    range.data = NULL;
    range.fd = fd;
    range.file_offset = file_offset;
    test_state_reset(&me->state);
    CHECK_OK(me, cairn_state_add(me->state.handle, &range, &me->error));
}

static void a_range_of_a_file_is_saved_and_loaded(test_rank *me) {
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(1200, 600));
    test_shard rows = test_split(w, 0, me->rank, me->ranks);
    test_shard columns = test_split(w, 1, me->rank, me->ranks);
    ssize_t bytes = (ssize_t)test_shard_bytes(&rows);
    int fd = open(test_format("file%d", me->rank).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    rows.data = columns.data = test_alloc((size_t)bytes);
    test_shard_fill(&rows, 1);
    CHECK_EQUAL(pwrite(fd, rows.data, (size_t)bytes, 3), bytes);

    test_open(me, OPTIONS(cairn_options, .copies = 1));
    add_file_range(me, &rows, fd, 3);
    test_save(me, 1);
    add_file_range(me, &columns, fd, 77);
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    CHECK_EQUAL(pread(fd, columns.data, (size_t)bytes, 77), bytes);
    CHECK(test_shard_holds(&columns, 1));

    add_file_range(me, &rows, fd, me->rank ? 78 : 0);
    CHECK(test_try_save(me, 2, NULL) != CAIRN_OK);
    test_check_same_error(__FILE__, __LINE__, me);
    CHECK_STRING(test_log(me, NULL).text, "1");
    free(rows.data);
    close(fd);
}

typedef struct progress_seen {
    uint64_t done;
    uint64_t total;
    bool went_wrong;
} progress_seen;

static void note_progress(void *context, uint64_t done, uint64_t total) {
    progress_seen *seen = context;
    *seen = (progress_seen){done, total, seen->went_wrong || done < seen->done || done > total};
}

static void progress_rises_to_the_total(test_rank *me) {
    progress_seen seen = {0};
    test_open(me, OPTIONS(cairn_options, .progress = note_progress, .progress_context = &seen,
                          .threads = 3));
    test_add(me, test_whole("w", CAIRN_U8, SHAPE(5 * MIB)));
    test_save(me, 1);
    CHECK(!seen.went_wrong && seen.done == 5 * MIB && seen.total == 5 * MIB);
    seen = (progress_seen){0};
    LOAD(me, "latest", 1);
    CHECK(!seen.went_wrong && seen.done == 5 * MIB && seen.total == 5 * MIB);
    test_close(me);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, every_dtype_is_resharded_bit_for_bit),
        TEST_ON(2, packed_elements_cross_chunks),
        TEST_ON(2, another_dtype_is_refused_unless_floats_are_cast),
        TEST_ON(3, a_cast_spans_chunks_peers_and_columns),
        TEST_ON(4, flat_ranges_save_and_load_as_boxes_do),
        TEST_ON(1, null_offset_and_extent_mean_the_origin_and_the_rest),
        TEST_ON(1, a_tensor_may_have_the_most_axes),
        TEST_ON(4, replicas_are_written_once_by_all_their_holders),
        TEST_ON(3, the_lowest_rank_wins_where_replicas_may_differ),
        TEST_ON(2, values_change_length_from_save_to_save),
        TEST_ON(1, a_value_is_copied_when_set),
        TEST_ON(2, a_range_of_a_file_is_saved_and_loaded),
        TEST_ON(1, progress_rises_to_the_total),
    };
    return TEST_MAIN(tests, argc, argv);
}
