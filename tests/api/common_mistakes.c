/* Ordinary slips and turns of events that must not cost a checkpoint. */
#include "support/support.h"

#define ARCHIVING OPTIONS(cairn_options, .archive = "archive", .archive_every = 2)

static void start_on(test_rank *me, int first_node, const cairn_options *options) {
    test_open_node(me, first_node + me->rank, options);
    test_state_reset(&me->state);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(8, 4)));
}

static void save_range(test_rank *me, uint64_t first, uint64_t last) {
    for (uint64_t iteration = first; iteration <= last; iteration++) test_save(me, iteration);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
}

static void a_job_back_on_earlier_nodes_goes_on_from_the_archive(test_rank *me) {
    start_on(me, 0, ARCHIVING);
    save_range(me, 1, 5);
    CHECK_OK(me, cairn_tag(me->store, "5", "nodes/stranded", false, &me->error));
    start_on(me, 10, ARCHIVING);
    LOAD(me, "latest", 4);
    save_range(me, 15, 19);

    start_on(me, 0, ARCHIVING);
    LOAD(me, "latest", 19);
    save_range(me, 20, 21);
    CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
    LOAD(me, "latest", 21);
    LOAD(me, "nodes/stranded", 5);

    start_on(me, 20, ARCHIVING);
    LOAD(me, "latest", 21);
}

static void a_rollback_outlives_the_nodes(test_rank *me) {
    start_on(me, 0, ARCHIVING);
    save_range(me, 1, 4);
    CHECK_OK(me, cairn_rollback(me->store, "1", NULL, NULL, NULL, &me->error));
    start_on(me, 10, ARCHIVING);
    LOAD(me, "latest", 1);
}

static void a_mistyped_metric_prunes_nothing(test_rank *me) {
    start_on(me, 0, NULL);
    test_save_loss(me, 1, 1);
    test_save_loss(me, 2, 2);
    const cairn_retention *typo =
        OPTIONS(cairn_retention, .keep_best = 1, .best_metric = "min:los");
    const cairn_prune_options *options = OPTIONS(cairn_prune_options, .retention = typo);
    CHECK_ALL_FAIL(me, cairn_prune(me->store, options, NULL, &me->error), CAIRN_NOT_FOUND,
                   "\"los\"", "loss");
    LOAD(me, "1", 1);

    start_on(me, 0, OPTIONS(cairn_options, .retention = typo));
    test_save_loss(me, 3, 3);
    CHECK_CONTAINS(cairn_next_warning(me->store), "min:los");
}

static void a_tools_edit_does_not_add_a_mistyped_directory(test_rank *me) {
    start_on(me, 0, NULL);
    test_save(me, 1);
    const char *typo = "typo";
    start_on(
        me, 0,
        OPTIONS(cairn_options, .directories = &typo, .directory_count = 1, .whole_store = true));
    CHECK_OK(me, cairn_tag(me->store, "1", "first", false, &me->error));
    CHECK_CONTAINS(cairn_next_warning(me->store), "typo");
    CHECK(!test_exists("typo"));
    start_on(me, 0, OPTIONS(cairn_options, .whole_store = true));
    CHECK_OK(me, cairn_untag(me->store, "first", &me->error));
}

static void a_path_that_was_meant_to_be_expanded_is_refused(test_rank *me) {
    const char *const paths[] = {"~/run", "gs://bucket/run", "node{rank}"};
    for (size_t i = 0; i < COUNT(paths); i++) {
        CHECK_ALL_FAIL(me, test_try_open(me, paths[i], NULL), CAIRN_INVALID, paths[i]);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_job_back_on_earlier_nodes_goes_on_from_the_archive),
        TEST_ON(2, a_rollback_outlives_the_nodes),
        TEST_ON(2, a_mistyped_metric_prunes_nothing),
        TEST_ON(2, a_tools_edit_does_not_add_a_mistyped_directory),
        TEST_ON(2, a_path_that_was_meant_to_be_expanded_is_refused),
    };
    return TEST_MAIN(tests, argc, argv);
}
