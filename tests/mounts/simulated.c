/* What shared file systems do, one quirk at a time. real.c meets some of them for real. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mounts/quirks.h"
#include "support/cluster.h"

#define SET_QUIRKS(me, ...) set_quirks(me, &(struct quirks){__VA_ARGS__})
/* The quirks must have had an effect. */
#define END_QUIRKS(me) \
    (test_barrier(me), CHECK(quirks.met > 0), SET_QUIRKS(me, .locks = LOCKS_WORK))

#define LARGE test_whole("large", CAIRN_U8, SHAPE(3, MIB))

static void set_quirks(test_rank *me, const struct quirks *chosen) {
    BETWEEN_CALLS(me, memcpy(&quirks, chosen, sizeof quirks));
}

static void save_large(test_rank *me, uint64_t last) {
    test_open(me, OPTIONS(cairn_options, .threads = 1));
    test_add(me, LARGE);
    for (uint64_t iteration = 1; iteration <= last; iteration++) test_save(me, iteration);
}

static void a_lock_that_smb_reports_is_not_taken_for_ones_own(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .timeout = 0.2));
    test_add(me, WEIGHTS);
    test_save(me, 1);
    uint64_t before = test_files_hash(me);
    SET_QUIRKS(me, .locks = LOCKS_ARE_HELD_VIA_SMB);
    CHECK_REFUSED(me, cairn_rollback(me->store, "1", NULL, NULL, NULL, &me->error), CAIRN_BUSY,
                  "another job");
    END_QUIRKS(me);
    CHECK_EQUAL(test_files_hash(me), before);
}

/* Ranks 0 and 1 reach one folder through two mounts, and rank 2 has a disk of its own. */
static void two_mounts_of_a_folder_are_one_copy_whatever_locks_do(test_rank *me) {
    const char *const paths[] = {"shared", "mount", "local"};
    BETWEEN_CALLS(me, CHECK(mkdir("shared", 0777) == 0 && symlink("shared", "mount") == 0));
    test_add_rows(me, WEIGHTS);
    for (enum locks locks = LOCKS_WORK; locks <= LOCKS_ARE_REFUSED; locks++) {
        uint64_t iteration = 1 + locks;
        SET_QUIRKS(me, .locks = locks, .second_mount = "/mount");
        test_open_at(me, paths[me->rank], COPIES(3));
        CHECK_ALL_FAIL(me, test_try_save(me, iteration, NULL), CAIRN_INVALID, "only 2 directories");
        test_open_at(me, paths[me->rank], NULL);
        test_save(me, iteration);
        CHECK_EQUAL(test_info(me).directories, 2);
        LOAD(me, "latest", iteration);
        check_verifies(me);
        expect_no_warning(me);
        END_QUIRKS(me);
        CHECK_EQUAL(count_copies("shared", ROWS(me->rank, 3), iteration), 1);
        CHECK_EQUAL(count_copies("local", ROWS(me->rank, 3), iteration), 1);
        CHECK_EQUAL(count_files(".", ".tmp"), 0);
    }
}

static void open_load_and_verify(test_rank *me) {
    test_open(me, OPTIONS(cairn_options, .threads = 1));
    LOAD(me, "latest", 2);
    CHECK_OK(me, cairn_verify(me->store, "latest", NULL, &me->error));
    expect_no_warning(me);
}

static void a_descriptor_that_goes_stale_at_any_read_is_opened_again(test_rank *me) {
    const int errors[] = {ESTALE, EIO};
    save_large(me, 2);
    SET_QUIRKS(me, .stale_error = ESTALE);
    open_load_and_verify(me);
    long reads = quirks.reads;
    CHECK(reads > 10);
    for (long nth = 1; nth <= reads; nth++) {
        test_context("read %ld", nth);
        SET_QUIRKS(me, .stale_at = nth, .stale_error = errors[nth % 3 == 0]);
        open_load_and_verify(me);
        END_QUIRKS(me);
    }
}

static void a_handle_that_stays_stale_is_an_error_and_not_damage(test_rank *me) {
    save_large(me, 2);
    open_load_and_verify(me);
    SET_QUIRKS(me, .stale_error = ESTALE);
    LOAD(me, "latest", 2);
    long reads = quirks.reads;
    CHECK(reads > 5);
    for (long nth = 1; nth <= reads; nth++) {
        test_context("read %ld", nth);
        SET_QUIRKS(me, .stale_at = nth, .stale_error = ESTALE, .stays_stale = true);
        CHECK_REFUSED(me, test_try_load(me, "latest", NULL, NULL), CAIRN_IO, "Stale");
        expect_no_warning(me);
    }
    END_QUIRKS(me);
}

static void a_quota_is_reported_as_one_and_leaves_the_store_as_it_was(test_rank *me) {
    save_large(me, 1);
    uint64_t before = test_files_hash(me);
    for (int at_sync = 0; at_sync <= 1; at_sync++) {
        SET_QUIRKS(me, .quota = MIB + 1000, .quota_at_sync = at_sync);
        CHECK_REFUSED(me, test_try_save(me, 2, NULL), CAIRN_NO_SPACE, "quota", "1 is intact");
        END_QUIRKS(me);
        CHECK_EQUAL(test_files_hash(me), before);
    }
    test_save(me, 2);
}

static void a_refused_feature_is_done_without(test_rank *me) {
    const struct quirks refusals[] = {{.refuses_mappings = true},
                                      {.refuses_direct_io = true},
                                      {.lacks_noreplace = true},
                                      {.locks = LOCKS_ARE_REFUSED}};
    save_large(me, 0);
    for (size_t i = 0; i < COUNT(refusals); i++) {
        set_quirks(me, &refusals[i]);
        test_save(me, 1 + i);
        LOAD(me, "latest", 1 + i);
        CHECK_OK(me, try_prune(me, 1));
        check_verifies(me);
        expect_no_warning(me);
        END_QUIRKS(me);
    }
}

static void a_file_system_that_cannot_create_exclusively_is_refused(test_rank *me) {
    save_large(me, 1);
    SET_QUIRKS(me, .lacks_noreplace = true, .lacks_links = true);
    CHECK_REFUSED(me, test_try_save(me, 2, NULL), CAIRN_UNSUPPORTED, "hard links");
    LOAD(me, "latest", 1);
    END_QUIRKS(me);
}

static void a_store_that_is_cached_as_absent_is_found(test_rank *me) {
    test_open_at(me, "runs/seven", NULL);
    test_add(me, WEIGHTS);
    test_save(me, 1);
    test_text table = nth_file("runs/seven", ".table", 0);
    const char *const *names = WORDS("/runs", "/seven", "/catalogs", strrchr(table.text, '/'));
    for (; *names != NULL; names++) {
        test_context("%s", *names);
        test_close(me);
        SET_QUIRKS(me, .cached_absent = *names);
        test_open_at(me, "runs/seven", NULL);
        LOAD(me, "latest", 1);
        expect_no_warning(me);
        CHECK(quirks.cached_absent == NULL);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, a_lock_that_smb_reports_is_not_taken_for_ones_own),
        TEST_ON(3, two_mounts_of_a_folder_are_one_copy_whatever_locks_do),
        TEST_ON(1, a_descriptor_that_goes_stale_at_any_read_is_opened_again),
        TEST_ON(1, a_handle_that_stays_stale_is_an_error_and_not_damage),
        TEST_ON(1, a_quota_is_reported_as_one_and_leaves_the_store_as_it_was),
        TEST_ON_DISK(1, a_refused_feature_is_done_without),
        TEST_ON(1, a_file_system_that_cannot_create_exclusively_is_refused),
        TEST_ON(1, a_store_that_is_cached_as_absent_is_found),
    };
    return TEST_MAIN(tests, argc, argv);
}
