/* cairn_error.cause gives a program the detail that it would otherwise read from the message. */
#include "support/support.h"

#define BAD_RULES "drop module\nswap a b\n"

/* Callers built against release 0.1.0 allocate this many bytes. */
_Static_assert(sizeof(cairn_error) == 1036, "the size of cairn_error has changed");

static cairn_status save_replicas_that_differ(test_rank *me) {
    test_shard_fill(me->state.shards[0], me->rank == 1 ? 2 : 1);
    return cairn_save(me->store, 1, me->state.handle, NULL, &me->error);
}

static void start(test_rank *me) {
    test_open(me, NULL);
    test_add(me, test_whole("w", CAIRN_F32, SHAPE(8)));
}

static void every_rank_learns_that_replicas_differ(test_rank *me) {
    start(me);
    CHECK_ALL_FAIL(me, save_replicas_that_differ(me), CAIRN_MISMATCH, "\"w\"");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_REPLICAS_DIFFER);
}

static void the_cause_of_a_failed_background_save_reaches_the_wait(test_rank *me) {
    start(me);
    test_shard_fill(me->state.shards[0], me->rank == 1 ? 2 : 1);
    CHECK_OK(me, cairn_save_async(me->store, 1, me->state.handle, NULL, &me->error));
    CHECK_ALL_FAIL(me, cairn_wait(me->store, &me->error), CAIRN_MISMATCH, "\"w\"");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_REPLICAS_DIFFER);
}

static void another_mismatch_has_no_cause(test_rank *me) {
    start(me);
    test_save(me, 1);
    CHECK_EQUAL(save_replicas_that_differ(me), CAIRN_MISMATCH);
    test_add(me, test_whole("never saved", CAIRN_F32, SHAPE(8)));
    CHECK_ALL_FAIL(me, test_try_load(me, NULL, NULL, NULL), CAIRN_MISMATCH, "never saved");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_OTHER);
}

static void success_clears_the_cause(test_rank *me) {
    start(me);
    CHECK_EQUAL(save_replicas_that_differ(me), CAIRN_MISMATCH);
    test_save(me, 1);
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_OTHER);
}

static void malformed_rules_have_their_cause_wherever_they_are_given(test_rank *me) {
    CHECK_ALL_FAIL(me, test_try_open(me, "node", OPTIONS(cairn_options, .rules = BAD_RULES)),
                   CAIRN_INVALID, "line 2");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_BAD_RULES);
    start(me);
    test_save(me, 1);
    CHECK_ALL_FAIL(me, cairn_set_rules(me->store, BAD_RULES, &me->error), CAIRN_INVALID, "line 2");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_BAD_RULES);
    const cairn_load_options *options = OPTIONS(cairn_load_options, .renames = BAD_RULES);
    CHECK_ALL_FAIL(me, test_try_load(me, NULL, options, NULL), CAIRN_INVALID, "line 2");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_BAD_RULES);
}

static void a_cause_that_one_rank_found_reaches_the_others(test_rank *me) {
    const cairn_options *options = OPTIONS(cairn_options, .rules = me->rank == 2 ? BAD_RULES : "");
    CHECK_ALL_FAIL(me, test_try_open(me, "node", options), CAIRN_INVALID, "line 2");
    CHECK_EQUAL(me->error.rank, 2);
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_BAD_RULES);
}

/* In release 0.1.0 the byte that holds the cause was padding, which a caller never set. */
static void a_callers_own_failure_has_no_cause(test_rank *me) {
    start(me);
    me->error = (cairn_error){.message = "the loader crashed", .cause = 0xff};
    CHECK_ALL_FAIL(me, cairn_agree(me->store, me->rank == 1 ? CAIRN_ABORTED : CAIRN_OK, &me->error),
                   CAIRN_ABORTED, "the loader crashed");
    CHECK_EQUAL(me->error.cause, CAIRN_CAUSE_OTHER);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, every_rank_learns_that_replicas_differ),
        TEST_ON(3, the_cause_of_a_failed_background_save_reaches_the_wait),
        TEST_ON(3, another_mismatch_has_no_cause),
        TEST_ON(3, success_clears_the_cause),
        TEST_ON(3, malformed_rules_have_their_cause_wherever_they_are_given),
        TEST_ON(3, a_cause_that_one_rank_found_reaches_the_others),
        TEST_ON(3, a_callers_own_failure_has_no_cause),
    };
    return TEST_MAIN(tests, argc, argv);
}
