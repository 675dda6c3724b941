/* Two writers whose locks do not exclude each other, as on many shared file systems. One pauses at
 * each call of a save in turn, the other then saves in full, and the first goes on. The test takes
 * the lock away by removing its file. No save that was acknowledged may be lost. */
#include <unistd.h>

#include "faults/harness/nodes.h"

enum { PAUSED_SAVE = 4, OTHER_SAVE = 5, QUICK_PAUSES = 12 };

#define ARCHIVING .options = {.archive = NODES "/a", .archive_every = 1}

static uint64_t acknowledged(const struct result *result, uint64_t generation) {
    cairn_status status = result->error.status;
    if (status != CAIRN_OK && status != CAIRN_CONFLICT && status != CAIRN_BUSY) {
        FAIL("%s: %s", cairn_status_name(status), result->error.message);
    }
    return status == CAIRN_OK ? GENERATION(generation) : 0;
}

/* `reader` is a job that sees only the directory whose lock is false. */
static void race(struct job first, struct job second, struct job reader) {
    test_text lock = test_format("%s/cairn.lock", node_path(reader.nodes[0]).text);
    first.steps[0] = (struct step)SAVE(2);
    job_succeed(&first);
    first.steps[0] = second.steps[0] = (struct step)RESUME;
    first.steps[1] = (struct step)SAVE(PAUSED_SAVE);
    second.steps[1] = (struct step)SAVE(OTHER_SAVE);
    long calls = count_calls(first, FAULT_STOP, 0);
    long step = long_tier() ? 1 : calls / QUICK_PAUSES;
    snapshot(NODES, "start");
    for (long nth = 1; nth <= calls; nth += step) {
        test_context("pause at call %ld", nth);
        snapshot("start", NODES);
        first.fault = (struct fault){.kind = FAULT_STOP, .nth = nth};
        struct running paused = job_start(&first);
        CHECK(unlink(lock.text) == 0);
        struct result other = job_run(&second);
        struct result late = job_finish(&paused);

        uint64_t owed = acknowledged(&late, PAUSED_SAVE) | acknowledged(&other, OTHER_SAVE);
        CHECK(owed != 0);
        owed |= GENERATION(2);
        CHECK_EQUAL(contents_of(&reader, false).generations & owed, owed);
    }
}

static void two_writers_of_one_directory_lose_no_save(void **unused) {
    (void)unused;
    race((struct job){.nodes = "0"}, (struct job){.nodes = "0"}, (struct job){.nodes = "0"});
}

static void two_writers_of_one_archive_lose_no_save(void **unused) {
    (void)unused;
    race((struct job){"0", ARCHIVING}, (struct job){"1", ARCHIVING}, (struct job){.nodes = "a"});
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(two_writers_of_one_directory_lose_no_save),
        TEST(two_writers_of_one_archive_lose_no_save),
    };
    return TEST_MAIN(tests, argc, argv);
}
