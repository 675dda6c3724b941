/* cairn_diff(), against differences worked out by hand. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define MEASURE OPTIONS(cairn_diff_options, .measure = true)

static void save_as_it_is(test_rank *me, uint64_t iteration) {
    CHECK_OK(me, cairn_save(me->store, iteration, me->state.handle, NULL, &me->error));
}

static cairn_changes *diff(test_rank *me, const cairn_diff_options *options) {
    cairn_changes *changes = NULL;
    CHECK_OK(me, cairn_diff(me->store, "1", "2", options, &changes, &me->error));
    return changes;
}

/* The kinds, a letter each, in the order of the result. Frees it. */
static void check_kinds(cairn_changes *changes, const char *expected) {
    char letters[16] = "";
    for (size_t i = 0; i < changes->count; i++) letters[i] = "=~+-ST"[changes->items[i]->kind];
    cairn_free(changes);
    CHECK_STRING(letters, expected);
}

static test_shard vector(const char *name, cairn_dtype dtype, uint64_t length) {
    return test_whole(name, dtype, SHAPE(length));
}

static void set_value(test_rank *me, const char *name, const char *text, uint32_t tag,
                      cairn_sharing sharing) {
    const cairn_value value = {sizeof value, name, text, strlen(text), tag, sharing};
    CHECK_OK(me, cairn_state_set_value(me->state.handle, &value, &me->error));
}

static void every_kind_of_change_is_told_apart(test_rank *me) {
    test_open(me, NULL);
    test_add(me, vector("b.changed", CAIRN_I32, 4));
    test_add(me, test_whole("c.empty", CAIRN_F32, SHAPE(0, 8)));
    test_add(me, vector("d.removed", CAIRN_F32, 4));
    test_add(me, test_whole("e.reshaped", CAIRN_F32, SHAPE(2, 3)));
    test_add(me, vector("f.retyped", CAIRN_F16, 4));
    test_add(me, test_whole("g.scalar", CAIRN_F64, SCALAR));
    test_save(me, 1);

    test_state_reset(&me->state);
    test_add(me, vector("a.added", CAIRN_F32, 4));
    test_shard *changed = test_add(me, vector("b.changed", CAIRN_I32, 4));
    test_add(me, test_whole("c.empty", CAIRN_F32, SHAPE(0, 8)));
    test_add(me, test_whole("e.reshaped", CAIRN_F32, SHAPE(3, 2)));
    test_add(me, vector("f.retyped", CAIRN_BF16, 4));
    test_add(me, test_renamed(test_whole("g.scalar", CAIRN_F64, SCALAR), "module.g.scalar"));
    test_state_fill(&me->state, 1);
    ((unsigned char *)changed->data)[15] ^= 1;
    save_as_it_is(me, 2);

    check_kinds(diff(me, NULL), "+~=-ST=");
    check_kinds(diff(me, MEASURE), "+~=-ST=");
}

static void sharding_makes_no_difference(test_rank *me) {
    test_shard same = test_whole("same", CAIRN_F32, SHAPE(13, 7));
    test_shard swapped = test_whole("swapped", CAIRN_F32, SHAPE(13, 7));
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    test_add_rows(me, same);
    test_add_rows(me, swapped);
    test_save(me, 1);

    test_state_reset(&me->state);
    test_add(me, test_split(same, 1, me->rank, me->ranks));
    float *columns = test_add(me, test_split(swapped, 1, me->rank, me->ranks))->data;
    test_state_fill(&me->state, 1);
    /* Two elements change places, which no statistic shows. */
    if (me->rank == 1) memcpy(columns, (float[]){columns[1], columns[0]}, 2 * sizeof(float));
    save_as_it_is(me, 2);

    check_kinds(diff(me, NULL), "=~");
    cairn_changes *changes = diff(me, MEASURE);
    CHECK_EQUAL(changes->items[1]->elements, 2);
    CHECK(changes->items[0]->largest == 0 && changes->items[0]->norm == 0);
    check_kinds(changes, "=~");
}

static void check_size(test_rank *me, cairn_dtype dtype, const void *before, const void *after,
                       uint64_t elements, double largest, double norm) {
    test_context("%s", cairn_dtype_name(dtype));
    test_state_reset(&me->state);
    test_shard *shard = test_add(me, vector("w", dtype, 4));
    memcpy(shard->data, before, test_shard_bytes(shard));
    CHECK_OK(me, cairn_save(me->store, 1, me->state.handle,
                            OPTIONS(cairn_save_options, .new_root = true), &me->error));
    memcpy(shard->data, after, test_shard_bytes(shard));
    save_as_it_is(me, 2);
    cairn_changes *changes = diff(me, MEASURE);
    const cairn_change *change = changes->items[0];
    CHECK_EQUAL(change->elements, elements);
    CHECK(isnan(largest) ? isnan(change->largest) : change->largest == largest);
    CHECK(isnan(norm) ? isnan(change->norm)
                      : change->norm == norm || fabs(change->norm / norm - 1) < 1e-15);
    check_kinds(changes, "~");
}

static void changes_are_measured(test_rank *me) {
    test_open(me, NULL);
    check_size(me, CAIRN_F32, (float[]){1, 2, NAN, -INFINITY}, (float[]){4, -2, NAN, -INFINITY}, 2,
               4, 5);
    check_size(me, CAIRN_F32, (float[]){1, 2, 3, 4}, (float[]){1, NAN, 3, 5}, 2, INFINITY,
               INFINITY);
    check_size(me, CAIRN_F32, (float[]){0, 1, 1, 1}, (float[]){-0.0F, 1, 1, 1}, 1, 0, 0);
    check_size(me, CAIRN_F64, (double[4]){0}, (double[4]){3e200, 4e200}, 2, 4e200, 5e200);
    check_size(me, CAIRN_BF16, (uint16_t[4]){0x3f80}, (uint16_t[4]){0x4040}, 1, 2, 2);
    check_size(me, CAIRN_C64, (float[8]){0}, (float[8]){0, 0, 3, 4}, 1, 4, 5);
    check_size(me, CAIRN_I64, (int64_t[4]){0}, (int64_t[4]){-1, 0, 9}, 2, NAN, NAN);
    check_size(me, CAIRN_F4, (uint8_t[2]){0}, (uint8_t[2]){0x11}, 1, NAN, NAN);
}

/* Their rows end neither where a batch does nor, for the packed one, between bytes. */
static void tensors_larger_than_a_batch_are_compared_to_the_end(test_rank *me) {
    test_open(me, NULL);
    test_shard *shards[] = {
        test_add(me, test_whole("bytes", CAIRN_U8, SHAPE(11, 1001, 3067))),
        test_add(me, test_whole("packed", CAIRN_F6_E2M3, SHAPE(44, 1001, 1021)))};
    save_as_it_is(me, 1);
    for (size_t i = 0; i < COUNT(shards); i++) {
        ((unsigned char *)shards[i]->data)[0] ^= 1;
        ((unsigned char *)shards[i]->data)[test_shard_bytes(shards[i]) - 1] ^= 1;
    }
    save_as_it_is(me, 2);
    cairn_changes *changes = diff(me, MEASURE);
    for (size_t i = 0; i < COUNT(shards); i++) CHECK_EQUAL(changes->items[i]->elements, 2);
    check_kinds(changes, "~~");
}

static void values_are_compared(test_rank *me) {
    test_open(me, NULL);
    const char *names[] = {"a.same", "b.bytes", "c.length", "d.tag", "e.tensor"};
    for (size_t i = 0; i < COUNT(names); i++) set_value(me, names[i], "abc", 1, CAIRN_REPLICATED);
    set_value(me, "f.empty", "", 1, CAIRN_REPLICATED);
    save_as_it_is(me, 1);
    test_state_reset(&me->state);
    set_value(me, "a.same", "abc", 1, CAIRN_REPLICATED);
    set_value(me, "b.bytes", "abd", 1, CAIRN_REPLICATED);
    set_value(me, "c.length", "abcd", 1, CAIRN_REPLICATED);
    set_value(me, "d.tag", "abc", 2, CAIRN_REPLICATED);
    memcpy(test_add(me, vector("e.tensor", CAIRN_U8, 3))->data, "abc", 3);
    set_value(me, "f.empty", "", 1, CAIRN_REPLICATED);
    save_as_it_is(me, 2);
    check_kinds(diff(me, NULL), "=~~TT=");
    check_kinds(diff(me, MEASURE), "=~~TT=");
}

static void save_per_rank_state(test_rank *me, uint64_t iteration) {
    bool differs = iteration == 2 && me->rank == 2;
    test_shard shards[] = {vector("a.same", CAIRN_I32, 2 + (uint64_t)me->rank),
                           vector("b.changed", CAIRN_I32, 3),
                           vector("c.longer", CAIRN_I32, 3 + differs)};
    test_state_reset(&me->state);
    for (size_t i = 0; i < COUNT(shards); i++) {
        shards[i].sharing = CAIRN_PER_RANK;
        test_shard_fill(test_add(me, shards[i]), 1 + (uint64_t)me->rank + (differs && i == 1));
    }
    set_value(me, "d.value", differs ? "y" : "x", 0, CAIRN_PER_RANK);
    set_value(me, "e.same", &"abc"[me->rank], 0, CAIRN_PER_RANK);
    if (!differs) set_value(me, "f.fewer", "x", 0, CAIRN_PER_RANK);
    save_as_it_is(me, iteration);
}

static void per_rank_state_is_compared_rank_by_rank(test_rank *me) {
    test_open(me, NULL);
    save_per_rank_state(me, 1);
    save_per_rank_state(me, 2);
    check_kinds(diff(me, NULL), "=~S~=S");
    if (test_restart(me, 2)) {
        test_open(me, NULL);
        check_kinds(diff(me, MEASURE), "=~S~=S");
    }
}

static void save_names(test_rank *me, uint64_t iteration, const char *const *names) {
    test_state_reset(&me->state);
    for (; *names != NULL; names++) test_add(me, vector(*names, CAIRN_F32, 4));
    test_state_fill(&me->state, 1);
    save_as_it_is(me, iteration);
}

/* Under DDP, "module.b" is the tensor that was "b": equal names would pair the wrong two. */
static void colliding_names_match_only_as_the_same_set(test_rank *me) {
    test_open(me, NULL);
    save_names(me, 1, WORDS("a", "module.a", "b", "module.b"));
    save_names(me, 2, WORDS("a", "module.a", "module.b", "module.module.b"));
    check_kinds(diff(me, NULL), "==--++");
}

static void a_diff_does_not_move_the_next_parent(test_rank *me) {
    test_open(me, NULL);
    for (uint64_t i = 1; i <= 3; i++) save_names(me, i, WORDS("w"));
    check_kinds(diff(me, NULL), "=");
    save_as_it_is(me, 4);
    cairn_history *line = NULL;
    CHECK_OK(me, cairn_log(me->store, NULL, &line, &me->error));
    CHECK_EQUAL(line->items[0]->parent, 3);
    cairn_free(line);
}

static void unknown_and_pruned_versions_are_refused(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 1)));
    save_names(me, 1, WORDS("a"));
    save_names(me, 2, WORDS("b"));
    cairn_changes *changes = NULL;
    CHECK_ALL_FAIL(me, cairn_diff(me->store, "@1", "@2", NULL, &changes, &me->error),
                   CAIRN_NOT_FOUND, "pruned");
    CHECK_ALL_FAIL(me, cairn_diff(me->store, "@2", "@9", NULL, &changes, &me->error),
                   CAIRN_NOT_FOUND, "@9");
    CHECK_EQUAL(cairn_diff(me->store, "@2", "@9", NULL, &changes, NULL), CAIRN_NOT_FOUND);
    CHECK(changes == NULL);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, every_kind_of_change_is_told_apart),
        TEST_ON(3, sharding_makes_no_difference),
        TEST_ON(1, changes_are_measured),
        TEST_ON(1, tensors_larger_than_a_batch_are_compared_to_the_end),
        TEST_ON(2, values_are_compared),
        TEST_ON(3, per_rank_state_is_compared_rank_by_rank),
        TEST_ON(1, colliding_names_match_only_as_the_same_set),
        TEST_ON(1, a_diff_does_not_move_the_next_parent),
        TEST_ON(2, unknown_and_pruned_versions_are_refused),
    };
    return TEST_MAIN(tests, argc, argv);
}
