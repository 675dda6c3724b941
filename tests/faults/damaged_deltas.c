/* A damaged link of a chain is named, and is met from another copy or an older version. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/files.h"
#include "support/support.h"

#define DELTAS(...) OPTIONS(cairn_options, .delta = true, __VA_ARGS__)
#define WEIGHTS test_drifting(test_whole("weights", CAIRN_BF16, SHAPE(900, 1000)))

static void save_chain(test_rank *me, const cairn_options *options) {
    test_add_rows(me, WEIGHTS);
    test_open(me, options);
    for (uint64_t step = 1; step <= 4; step++) test_save(me, step);
}

/* The name of slot 0's segment. */
static test_text segment_of(test_rank *me, const char *selector) {
    return test_format("%s-0.chunks", test_version_id(me, selector).text);
}

/* Flip a bit of the first large record, which follows LMDB's two meta pages and one leaf. */
static void rot(const char *name) {
    flip_bit(test_format("node0/%s", name).text, 8 * (12 * KIB + 100));
}

static test_text warnings_of(test_rank *me) {
    test_text all = {0};
    for (const char *next = NULL; (next = cairn_next_warning(me->store)) != NULL;)
        if (all.text[0] == '\0' || strstr(next, ".chunks") != NULL) all = test_format("%s", next);
    return all;
}

static void the_versions_before_a_damaged_delta_still_load(test_rank *me) {
    save_chain(me, DELTAS());
    test_text link = segment_of(me, "3");
    rot(link.text);
    CHECK_ALL_FAIL(me, test_try_load(me, "4", NULL, NULL), CAIRN_DAMAGED, link.text, "weights");
    LOAD(me, "latest", 2);
    CHECK_CONTAINS(warnings_of(me).text, link.text);

    cairn_health *health = NULL;
    CHECK_EQUAL(cairn_verify(me->store, "4", &health, NULL), CAIRN_DAMAGED);
    CHECK_CONTAINS(health->items[0]->message, link.text, "weights");
    cairn_free(health);
    CHECK_OK(me, cairn_verify(me->store, "2", NULL, &me->error));
}

static void a_lost_link_is_named(test_rank *me) {
    save_chain(me, DELTAS());
    test_text link = segment_of(me, "2");
    CHECK(unlink(test_format("node0/%s", link.text).text) == 0);
    CHECK_ALL_FAIL(me, test_try_load(me, "4", NULL, NULL), CAIRN_DAMAGED, link.text);
    LOAD(me, "latest", 1);
}

static void a_damaged_link_is_read_from_the_other_copy_and_repaired(test_rank *me) {
    save_chain(me, DELTAS());
    for (int step = 1; step <= 4; step++) {
        test_text link = segment_of(me, test_format("%d", step).text);
        BETWEEN_CALLS(me, rot(link.text));
        LOAD(me, "4", 4);
        CHECK_CONTAINS(warnings_of(me).text, link.text, "another copy");
        CHECK_EQUAL(cairn_verify(me->store, "4", NULL, NULL), CAIRN_DAMAGED);
        CHECK_OK(me, cairn_repair(me->store, NULL, NULL, &me->error));
        CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
    }
}

static void a_damaged_base_is_read_from_the_archive(test_rank *me) {
    save_chain(me, DELTAS(.archive = "archive", .archive_every = 4));
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    rot(segment_of(me, "1").text);
    LOAD(me, "4", 4);
    test_open_at(me, "archive", NULL);
    CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
    LOAD(me, "latest", 4);
}

static void a_save_does_not_build_on_a_damaged_link(test_rank *me) {
    test_add(me, test_drifting(test_whole("weights", CAIRN_BF16, SHAPE(400, 1000))));
    for (int damaged = 1; damaged <= 3; damaged++) {
        test_remove_tree("node0");
        test_open(me, DELTAS());
        for (uint64_t step = 1; step <= 3; step++) test_save(me, step);
        test_text link = segment_of(me, test_format("%d", damaged).text);
        rot(link.text);
        /* Once with the very content of the damaged parent. */
        test_state_fill(&me->state, damaged == 2 ? 3 : 4);
        test_save_as_is(me, 4);
        CHECK_CONTAINS(warnings_of(me).text, link.text, "iteration 4");
        LOAD(me, "4", damaged == 2 ? 3 : 4);
        CHECK_OK(me, cairn_verify(me->store, "4", NULL, &me->error));
        test_close(me);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, the_versions_before_a_damaged_delta_still_load),
        TEST_ON(1, a_lost_link_is_named),
        TEST_ON(2, a_damaged_link_is_read_from_the_other_copy_and_repaired),
        TEST_ON(1, a_damaged_base_is_read_from_the_archive),
        TEST_ON(1, a_save_does_not_build_on_a_damaged_link),
    };
    return TEST_MAIN(tests, argc, argv);
}
