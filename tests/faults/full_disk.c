/* A disk that is really full: a small tmpfs, mounted where only this process sees it. Without the
 * privilege for that, the program reports itself skipped; sweeps.c simulates the same. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/cluster.h"

#define DISK "disk"
#define SMALL_NODE DISK "/node1"

enum { SKIPPED = 77, BLOCK = 4096 };

static void write_id_map(const char *path, unsigned id) {
    test_text line = test_format("0 %u 1", id);
    test_write_file(path, line.text, strlen(line.text));
}

static bool can_mount(void) {
    unsigned user = geteuid();
    unsigned group = getegid();
    if (unshare(CLONE_NEWNS) != 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
        if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) return false;
        test_write_file("/proc/self/setgroups", "deny", 4);
        write_id_map("/proc/self/uid_map", user);
        write_id_map("/proc/self/gid_map", group);
    }
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static int enter(void **plan) {
    test_plan_enter(plan);
    return mkdir(DISK, 0777) || mount("tmpfs", DISK, "tmpfs", 0, "size=16m,nr_inodes=64");
}

static int leave(void **plan) {
    return umount2(DISK, MNT_DETACH) || test_plan_leave(plan);
}

#define TEST_ON_SMALL_DISK(function)                           \
    {                                                          \
#function, test_plan_run, enter, leave, &(test_plan) { \
            function, 3, false                                 \
        }                                                      \
    }

/* Take all but that many blocks, as another program would. */
static void fill_disk(off_t blocks_left) {
    static const char zeros[BLOCK];
    int fd = open(DISK "/filler", O_WRONLY | O_CREAT | O_APPEND, 0666);
    CHECK(fd >= 0);
    while (write(fd, zeros, BLOCK) > 0) continue;
    CHECK_EQUAL(errno, ENOSPC);
    CHECK(ftruncate(fd, lseek(fd, 0, SEEK_END) - blocks_left * BLOCK) == 0 && close(fd) == 0);
}

static void use_up_inodes(void) {
    for (int i = 0; mkdir(test_format(DISK "/%d", i).text, 0777) == 0; i++) continue;
    CHECK_EQUAL(errno, ENOSPC);
}

static test_text node_of(const test_rank *me) {
    return test_format("%snode%d", me->rank == 1 ? DISK "/" : "", me->rank);
}

static void start(test_rank *me, uint64_t versions) {
    test_restart(me, 3);
    test_open_at(me, node_of(me).text, NULL);
    test_add_rows(me, WEIGHTS);
    for (uint64_t iteration = 1; iteration <= versions; iteration++) test_save(me, iteration);
}

static void every_rank_is_told_and_pruning_makes_room_for_the_retry(test_rank *me) {
    start(me, 4);
    BETWEEN_CALLS(me, fill_disk(0));
    CHECK_ALL_FAIL(me, test_try_save(me, 5, NULL), CAIRN_NO_SPACE, "rank 1", SMALL_NODE);
    CHECK_EQUAL(me->error.rank, 1);
    LOAD(me, "latest", 4);

    BETWEEN_CALLS(me, fill_disk(0));
    start(me, 0);
    CHECK_OK(me, try_prune(me, 1));
    test_save(me, 5);
    LOAD(me, "latest", 5);
    check_verifies(me);
}

/* The space runs out in the segment, the partner's copy, the index or the catalog. */
static void wherever_space_runs_out_the_store_stays_as_it_was(test_rank *me) {
    start(me, 1);
    uint64_t files = count_files(".", "");
    off_t blocks_left = 0;
    for (;; blocks_left++) {
        BETWEEN_CALLS(me, fill_disk(blocks_left));
        cairn_status status = test_try_save(me, 2, NULL);
        if (status == CAIRN_OK) break;
        test_context("%ld blocks left", (long)blocks_left);
        CHECK_ALL_FAIL(me, status, CAIRN_NO_SPACE, SMALL_NODE);
        CHECK_EQUAL(count_files(".", ""), files + 1);
        CHECK_OK(me, cairn_refresh(me->store, &me->error));
        CHECK_STRING(test_log(me, NULL).text, "1");
    }
    CHECK(blocks_left > 16);
    LOAD(me, "latest", 2);
    check_verifies(me);
}

static void pruning_works_again_each_time_the_disk_fills(test_rank *me) {
    start(me, 4);
    for (uint64_t last = 3; last >= 1; last--) {
        BETWEEN_CALLS(me, fill_disk(0));
        CHECK_OK(me, try_prune(me, last));
    }
    CHECK_STRING(test_log(me, NULL).text, "4 (3) (2) (1)");
    check_verifies(me);
}

static void running_out_of_inodes_is_a_full_disk_too(test_rank *me) {
    start(me, 4);
    BETWEEN_CALLS(me, use_up_inodes());
    CHECK_ALL_FAIL(me, test_try_save(me, 5, NULL), CAIRN_NO_SPACE, SMALL_NODE);
    LOAD(me, "latest", 4);
    check_verifies(me);
}

static void an_asynchronous_save_reports_it_at_the_next_call(test_rank *me) {
    start(me, 1);
    BETWEEN_CALLS(me, fill_disk(0));
    test_state_fill(&me->state, 2);
    cairn_status status = cairn_save_async(me->store, 2, me->state.handle, NULL, &me->error);
    if (status == CAIRN_OK) status = cairn_wait(me->store, &me->error);
    CHECK_ALL_FAIL(me, status, CAIRN_NO_SPACE, SMALL_NODE);
    LOAD(me, "latest", 1);
}

static void remount_read_only(void) {
    CHECK(mount(NULL, DISK, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) == 0);
}

static void a_disk_that_turned_read_only_is_still_read(test_rank *me) {
    start(me, 1);
    BETWEEN_CALLS(me, remount_read_only());
    start(me, 0);
    CHECK_ALL_FAIL(me, test_try_save(me, 2, NULL), CAIRN_IO, "rank 1", "Read-only");
    LOAD(me, "latest", 1);
    check_verifies(me);
}

/* As large as the two segments that a save puts there, and as sound. */
static void leave_segments_as_a_killed_save_would(void) {
    test_files segments = files_ending(SMALL_NODE, ".chunks");
    for (size_t i = 0; i < segments.count; i++) {
        test_copy_tree(segments.items[i].path.text,
                       test_format(SMALL_NODE "/00000000deadbeef-%zu.chunks", i).text);
    }
    free(segments.items);
}

static void what_a_killed_save_left_does_not_stop_the_next(test_rank *me) {
    start(me, 1);
    BETWEEN_CALLS(me, (leave_segments_as_a_killed_save_would(), fill_disk(16)));
    start(me, 0);
    test_save(me, 2);
    check_verifies(me);
}

static void a_replacement_that_a_repair_fills_can_still_be_pruned(test_rank *me) {
    if (!test_restart(me, 2)) return;
    test_open_at(me, node_of(me).text, NULL);
    test_add_rows(me, WEIGHTS);
    for (uint64_t iteration = 1; iteration <= 4; iteration++) test_save(me, iteration);
    test_close(me);
    BETWEEN_CALLS(me, test_copy_tree("node0", "backup"));

    /* The last copy that fits leaves more or less room. */
    for (off_t blocks = 80; blocks < 100; blocks += 2) {
        test_context("%ld blocks", (long)blocks);
        BETWEEN_CALLS(
            me, (snapshot("backup", "node0"), test_remove_tree(SMALL_NODE), fill_disk(blocks)));
        test_open_at(me, node_of(me).text, OPTIONS(cairn_options, .whole_store = true));
        CHECK_ALL_FAIL(me, cairn_repair(me->store, NULL, NULL, &me->error), CAIRN_DAMAGED, "short");
        CHECK_OK(me, try_prune(me, 1));
        LOAD(me, "latest", 4);
        test_close(me);
    }
}

static void a_backlog_for_an_absent_archive_does_not_fill_the_disk(test_rank *me) {
    test_restart(me, 3);
    test_open_at(me, node_of(me).text,
                 OPTIONS(cairn_options, .archive = "archive", .archive_every = 1,
                         .retention = KEEP_ONE,
                         .archive_retention = OPTIONS(cairn_retention, .keep_every = 3)));
    test_add_rows(me, WEIGHTS);
    test_save(me, 1);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    BETWEEN_CALLS(me, (CHECK(rename("archive", "unmounted") == 0), fill_disk(450)));
    bool was_warned = false;
    for (uint64_t iteration = 2; iteration <= 29; iteration++) {
        test_save(me, iteration);
        for (const char *warning; (warning = cairn_next_warning(me->store));)
            was_warned |= strstr(warning, "before it could be archived") != NULL;
    }
    CHECK(was_warned);

    BETWEEN_CALLS(me, CHECK(rename("unmounted", "archive") == 0));
    test_save(me, 30);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    test_restart(me, 3);
    test_open_at(me, "archive", NULL);
    test_add_rows(me, WEIGHTS);
    LOAD(me, "24", 24); /* Milestones go last. */
    LOAD(me, "latest", 30);
}

int main(int argc, char **argv) {
    if (!can_mount()) {
        (void)puts("skipped: this process may not mount a file system");
        return SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        TEST_ON_SMALL_DISK(every_rank_is_told_and_pruning_makes_room_for_the_retry),
        TEST_ON_SMALL_DISK(wherever_space_runs_out_the_store_stays_as_it_was),
        TEST_ON_SMALL_DISK(pruning_works_again_each_time_the_disk_fills),
        TEST_ON_SMALL_DISK(running_out_of_inodes_is_a_full_disk_too),
        TEST_ON_SMALL_DISK(an_asynchronous_save_reports_it_at_the_next_call),
        TEST_ON_SMALL_DISK(a_disk_that_turned_read_only_is_still_read),
        TEST_ON_SMALL_DISK(what_a_killed_save_left_does_not_stop_the_next),
        TEST_ON_SMALL_DISK(a_replacement_that_a_repair_fills_can_still_be_pruned),
        TEST_ON_SMALL_DISK(a_backlog_for_an_absent_archive_does_not_fill_the_disk),
    };
    return TEST_MAIN(tests, argc, argv);
}
