/* Saves do not wait for the archive. The test holds up every sync in the archive until its saves
 * have returned, so it needs no measure of time. */
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/cluster.h"

#define ARCHIVE "stalled-archive"

/* Seconds after which a held sync goes on anyway, so that a save that waits for it ends. */
enum { LONGEST_STALL = 20 };

static atomic_bool stalling;
static const char *_Atomic stalled_names = ""; /* A part of the path of the files to hold up. */
static atomic_bool was_held;
static atomic_bool was_waited_for;

static bool is_in_archive(int fd) {
    char path[PATH_MAX] = "";
    return readlink(test_format("/proc/self/fd/%d", fd).text, path, sizeof path - 1) > 0 &&
           strstr(path, "/" ARCHIVE) != NULL && strstr(path, stalled_names) != NULL;
}

static int sync_after_stall(long call, int fd) {
    for (int polls = 0; stalling && !was_waited_for && is_in_archive(fd); polls++) {
        was_held = true;
        if (polls == LONGEST_STALL * 100) was_waited_for = true;
        (void)poll(NULL, 0, 10);
    }
    return (int)syscall(call, fd);
}

/* These replace the C library's, for Cairn and LMDB too. */
/* NOLINTBEGIN(*-parameter-name) */
__attribute__((visibility("default"))) int fsync(int fd) {
    return sync_after_stall(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fd) {
    return sync_after_stall(SYS_fdatasync, fd);
}
/* NOLINTEND(*-parameter-name) */

static void saves_go_on_while_the_archive_is_stalled_and_it_catches_up(test_rank *me) {
    start_job(
        me, "01",
        OPTIONS(cairn_options, .archive = ARCHIVE, .archive_every = 2, .retention = KEEP_ONE));
    test_save(me, 1);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    BETWEEN_CALLS(me, stalling = true);
    test_save(me, 2);
    for (int polls = 0; !was_held && polls < LONGEST_STALL * 100; polls++) (void)poll(NULL, 0, 10);
    CHECK(was_held);
    for (uint64_t iteration = 3; iteration <= 7; iteration++) test_save(me, iteration);
    BETWEEN_CALLS(me, stalling = false);
    CHECK(!was_waited_for);
    CHECK_OK(me, cairn_wait(me->store, &me->error));

    /* The nodes keep one version, yet none that was due was pruned before it was archived. */
    test_restart(me, 2);
    test_open_at(me, ARCHIVE, NULL);
    test_add_rows(me, WEIGHTS);
    LOAD(me, "2", 2);
    LOAD(me, "4", 4);
    LOAD(me, "latest", 6);
}

static atomic_bool is_rolling_back;

/* The progress function. The pause gives the archive time to record the upload. */
static void finish_upload_during_rollback(void *context, uint64_t done, uint64_t total) {
    (void)context, (void)total;
    if (done > 0 && is_rolling_back && atomic_exchange(&stalling, false)) (void)poll(NULL, 0, 1000);
}

static void a_version_that_arrives_during_a_rollback_does_not_prune_its_target(test_rank *me) {
    start_job(me, "0",
              OPTIONS(cairn_options, .archive = ARCHIVE, .archive_every = 1, .retention = KEEP_ONE,
                      .archive_retention = OPTIONS(cairn_retention, .keep_last = 2),
                      .progress = finish_upload_during_rollback));
    test_save(me, 1);
    test_save(me, 2);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    stalled_names = ".chunks";
    was_held = false;
    stalling = true;
    test_save(me, 3);
    for (int polls = 0; !was_held && polls < LONGEST_STALL * 100; polls++) (void)poll(NULL, 0, 10);
    CHECK(was_held);

    is_rolling_back = true;
    CHECK_OK(me, cairn_rollback(me->store, "1", me->state.handle, NULL, NULL, &me->error));
    CHECK(!stalling);
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    test_restart(me, 1);
    test_open_at(me, ARCHIVE, NULL);
    test_add_rows(me, WEIGHTS);
    LOAD(me, "latest", 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, saves_go_on_while_the_archive_is_stalled_and_it_catches_up),
        TEST_ON(1, a_version_that_arrives_during_a_rollback_does_not_prune_its_target),
    };
    return TEST_MAIN(tests, argc, argv);
}
