/* A history that is mostly in pages, with an archive. */
#include "support/long_run.h"

#define ARCHIVE "archive"
#define ARCHIVING                                                             \
    OPTIONS(cairn_options, .archive = ARCHIVE, .archive_every = 10, KEEP_TWO, \
            .archive_retention = OPTIONS(cairn_retention, .keep_last = 2))

static void check_alone(test_rank *me, const char *path, uint64_t last, size_t versions) {
    if (!test_restart(me, 1)) return;
    test_open_at(me, path, NULL);
    check_history(me, last);
    CHECK_EQUAL(count_versions(me), versions);
    check_verifies(me);
    expect_no_warning(me);
}

static void the_archive_has_the_whole_history_in_few_files(test_rank *me) {
    start_small_job(me, "01", ARCHIVING);
    save_run(me, 1, TWO_PAGES);
    expect_no_warning(me);
    CHECK_EQUAL(count_files(ARCHIVE, ".page"), 2);
    CHECK_EQUAL(count_files(ARCHIVE, ".table"), TWO_PAGES - 256);
    check_alone(me, ARCHIVE, TWO_PAGES, TWO_PAGES);
}

static void a_run_that_moves_to_empty_nodes_loses_no_history(test_rank *me) {
    if (start_small_job(me, "0", ARCHIVING)) save_run(me, 1, ONE_PAGE);
    start_small_job(me, "12", ARCHIVING);
    check_history(me, ONE_PAGE);
    resume_run(me, "latest", ONE_PAGE);
    save_run(me, ONE_PAGE + 1, TWO_PAGES);
    check_history(me, TWO_PAGES);
    check_verifies(me);
    CHECK_EQUAL(count_files(ARCHIVE, ".table"), TWO_PAGES - 256);
    if (start_small_job(me, "1", NULL)) check_log(me, TWO_PAGES);
    check_alone(me, ARCHIVE, TWO_PAGES, TWO_PAGES);
}

static void an_archive_that_was_left_behind_catches_up(test_rank *me) {
    start_small_job(me, "0", ARCHIVING);
    save_run(me, 1, 20);
    start_small_job(me, "0", NULL);
    save_run(me, 21, TWO_PAGES);
    test_open_at(me, ARCHIVE, NULL);
    CHECK_OK(me, cairn_annotate(me->store, "7", "from a login node", &me->error));

    start_small_job(me, "0", ARCHIVING);
    resume_run(me, "latest", TWO_PAGES);
    save_run(me, TWO_PAGES + 1, TWO_PAGES + 10);
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, "7", &listing, &me->error));
    CHECK_STRING(listing->version->note, "from a login node");
    cairn_free(listing);
    check_alone(me, ARCHIVE, TWO_PAGES + 10, TWO_PAGES + 10);
}

static void old_nodes_become_one_branch_however_often_they_return(test_rank *me) {
    enum { ALONE = ONE_PAGE - 20 };
    start_small_job(me, "01", ARCHIVING);
    save_run(me, 1, 20);
    start_small_job(me, "01", NULL);
    save_run(me, 21, ONE_PAGE);
    if (start_small_job(me, "2", ARCHIVING)) {
        resume_run(me, "latest", 20);
        save_run(me, 21, ONE_PAGE);
    }
    start_small_job(me, "20", ARCHIVING);
    resume_run(me, "latest", ONE_PAGE);
    save_run(me, ONE_PAGE + 1, TWO_PAGES);
    start_small_job(me, "12", ARCHIVING);
    resume_run(me, "latest", TWO_PAGES);
    save_run(me, TWO_PAGES + 1, TWO_PAGES + 10);
    CHECK_EQUAL(count_versions(me), TWO_PAGES + 10 + ALONE);
    check_verifies(me);
    check_alone(me, ARCHIVE, TWO_PAGES + 10, TWO_PAGES + 10 + ALONE);
}

static void a_copy_has_the_whole_history(test_rank *me) {
    start_small_job(me, "01", OPTIONS(cairn_options, KEEP_TWO));
    save_run(me, 1, ONE_PAGE);
    CHECK_OK(me, cairn_archive(me->store, NULL, "copy", &me->error));
    check_alone(me, "copy", ONE_PAGE, ONE_PAGE);
}

static void the_archive_keeps_its_own_records_of_a_page_that_the_nodes_lost(test_rank *me) {
    start_small_job(me, "0", ARCHIVING);
    save_run(me, 1, 7);
    cairn_version_info *seventh = NULL;
    CHECK_OK(me, cairn_last_saved(me->store, &seventh, &me->error));
    save_run(me, 8, 150);
    start_small_job(me, "0", NULL);
    save_run(me, 151, ONE_PAGE);
    cut_file(nth_file("node0", ".page", 0).text, 0);
    start_small_job(me, "0", ARCHIVING);
    resume_run(me, "latest", ONE_PAGE);
    save_run(me, ONE_PAGE + 1, ONE_PAGE + 10);
    CHECK_OK(me, cairn_archive_now(me->store, &me->error));
    test_open_at(me, ARCHIVE, NULL);
    cairn_listing *listing = NULL;
    CHECK_OK(
        me, cairn_inspect(me->store, test_format("id:%s", seventh->id).text, &listing, &me->error));
    CHECK(listing->items[0]->statistics->max == 7);
    cairn_free(listing);
    cairn_free(seventh);
    CHECK_EQUAL(count_versions(me), ONE_PAGE + 10);
    resume_run(me, "latest", ONE_PAGE + 10);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, the_archive_has_the_whole_history_in_few_files),
        TEST_ON(2, a_run_that_moves_to_empty_nodes_loses_no_history),
        TEST_ON(1, an_archive_that_was_left_behind_catches_up),
        TEST_ON(2, old_nodes_become_one_branch_however_often_they_return),
        TEST_ON(2, a_copy_has_the_whole_history),
        TEST_ON(1, the_archive_keeps_its_own_records_of_a_page_that_the_nodes_lost),
    };
    return TEST_MAIN(tests, argc, argv);
}
