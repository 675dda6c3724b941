/* A store on a real shared file system, which the scripts `fuse` and `nfs` mount twice.
 *
 * Usage: test_mounts_real FIRST_MOUNT SECOND_MOUNT [PATTERN]. Both show one empty folder.
 * CAIRN_TEST_QUOTA may name a folder with a quota of a few MiB. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "mounts/race.h"
#include "support/cluster.h"

enum { RACED_SAVES = 200, RACED_CREATIONS = 15 };

#define LARGE test_whole("large", CAIRN_U8, SHAPE(12, MIB))

static const char *mounts[2];

static test_text on_host(int host, const char *name) {
    return test_format("%s/%s", mounts[host], name);
}

static void racing_writers_a_pruner_and_readers_lose_nothing(void **unused) {
    (void)unused;
    race(on_host(0, "race").text, on_host(1, "race").text, RACED_SAVES);
}

static void writers_that_race_to_create_a_store_make_one(void **unused) {
    (void)unused;
    for (int round = 0; round < RACED_CREATIONS; round++) {
        test_text name = test_format("creation%d/store", round);
        race(on_host(0, name.text).text, on_host(1, name.text).text, 2);
    }
}

/* The second host looks too early, and its client remembers that it found nothing. */
static void a_store_that_another_host_has_just_made_is_found(test_rank *me) {
    CHECK(mkdir(on_host(0, "was_empty").text, 0777) == 0);
    test_add(me, WEIGHTS);
    for (const char *const *name = WORDS("was_absent", "was/far/below", "was_empty"); *name;
         name++) {
        test_context("%s", *name);
        test_open_at(me, on_host(1, *name).text, NULL);
        CHECK_EQUAL(test_try_load(me, "latest", NULL, NULL), CAIRN_EMPTY);
        test_open_at(me, on_host(0, *name).text, NULL);
        test_save(me, 1);
        test_open_at(me, on_host(1, *name).text, NULL);
        LOAD(me, "latest", 1);
        check_verifies(me);
        test_save(me, 2);
        CHECK_EQUAL(test_version(me, "latest").parent, 1);
    }
}

static void a_job_on_both_hosts_has_one_directory_and_one_copy(test_rank *me) {
    test_add_rows(me, WEIGHTS);
    for (uint64_t iteration = 1; iteration <= 6; iteration++) {
        if (iteration % 2 == 1) test_open_at(me, on_host(me->rank % 2, "job").text, NULL);
        test_save(me, iteration);
        LOAD(me, "latest", iteration);
        CHECK_EQUAL(test_info(me).directories, 1);
        CHECK_EQUAL(test_version(me, "latest").copies, 1);
        check_verifies(me);
        expect_no_warning(me);
    }
    test_open_at(me, on_host(me->rank % 2, "job").text, COPIES(2));
    CHECK_ALL_FAIL(me, test_try_save(me, 7, NULL), CAIRN_INVALID, "only 1 directory");
}

/* As a repair on the first host would. */
static void replace_segment(void *replaced, uint64_t done, uint64_t total) {
    if (*(bool *)replaced || done == 0 || done == total) return;
    test_text segment = nth_file(on_host(0, "replaced").text, ".chunks", 0);
    size_t length = 0;
    char *bytes = test_read_file(segment.text, &length);
    test_write_file(on_host(0, "replacement").text, bytes, length);
    free(bytes);
    *(bool *)replaced = rename(on_host(0, "replacement").text, segment.text) == 0;
}

static void a_segment_may_be_replaced_while_another_host_reads_it(test_rank *me) {
    bool replaced = false;
    test_open_at(me, on_host(0, "replaced").text, NULL);
    test_add(me, LARGE);
    test_save(me, 1);
    test_open_at(me, on_host(1, "replaced").text,
                 OPTIONS(cairn_options, .threads = 1, .progress = replace_segment,
                         .progress_context = &replaced));
    LOAD(me, "latest", 1);
    CHECK(replaced);
    expect_no_warning(me);
    test_close(me);
}

static void a_quota_is_named_and_a_prune_gets_under_it(test_rank *me) {
    const char *folder = getenv("CAIRN_TEST_QUOTA");
    if (folder == NULL) test_skip("this file system has no quota");
    test_open_at(me, test_format("%s/store", folder).text, NULL);
    test_add(me, test_whole("w", CAIRN_U8, SHAPE(3, MIB)));
    uint64_t saved = 0;
    while (saved < 20 && test_try_save(me, saved + 1, NULL) == CAIRN_OK) saved++;
    CHECK_REFUSED(me, me->error.status, CAIRN_NO_SPACE, "quota");
    struct statvfs space;
    CHECK(statvfs(folder, &space) == 0 && space.f_bavail * space.f_frsize > 100 * MIB);
    LOAD(me, "latest", saved);
    CHECK_OK(me, try_prune(me, 1));
    /* The server may keep a deleted file open for a few seconds. */
    cairn_status status = CAIRN_NO_SPACE;
    for (int tries = 0; tries < 30 && status == CAIRN_NO_SPACE; tries++) {
        (void)sleep(tries > 0);
        status = test_try_save(me, saved + 1, NULL);
    }
    CHECK_OK(me, status);
    check_verifies(me);
}

int main(int argc, char **argv) {
    if (argc < 3) return EXIT_FAILURE;
    mounts[0] = argv[1];
    mounts[1] = argv[2];
    const struct CMUnitTest tests[] = {
        TEST_ON(1, a_store_that_another_host_has_just_made_is_found),
        TEST_ON(4, a_job_on_both_hosts_has_one_directory_and_one_copy),
        TEST_ON(1, a_segment_may_be_replaced_while_another_host_reads_it),
        TEST_ON(1, a_quota_is_named_and_a_prune_gets_under_it),
        cmocka_unit_test(writers_that_race_to_create_a_store_make_one),
        cmocka_unit_test(racing_writers_a_pruner_and_readers_lose_nothing),
    };
    return TEST_MAIN(tests, argc - 2, argv + 2);
}
