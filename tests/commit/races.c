/* Two processes on one store. The first pauses at each of its calls in turn, the second then runs
 * in full, and the first goes on. Locks work, or the test takes them away by removing their files.
 */
#include <unistd.h>

#include "faults/harness/nodes.h"

enum {
    OLD = 2,
    HEAD = 4,
    NEW = 6,
    RIVAL = 7, /* The same iteration as NEW, so either may follow the other. */
    QUICK_PAUSES = 9
};
enum locks { TRUE_LOCKS, FALSE_LOCKS };

/* A lock is passed after a fortieth of this, and given up after a quarter. */
#define IMPATIENT .options = {.timeout = 0.4}

struct race {
    struct job paused;
    struct job other;
    enum locks locks;
    void (*check)(const struct result *paused, const struct result *other);
};

static void remove_locks(const char *nodes) {
    for (const char *node = nodes; *node != '\0'; node++)
        (void)unlink(test_format("%s/cairn.lock", node_path(*node).text).text);
}

static void run_race(struct race race, const char *nodes) {
    race.paused.nodes = race.other.nodes = nodes;
    test_remove_tree(NODES);
    job_succeed(&(struct job){nodes, .steps = {SAVE(OLD), SAVE(HEAD)}});
    long calls = count_calls(race.paused, FAULT_STOP, 0);
    long step = long_tier() ? 1 : calls / QUICK_PAUSES + 1;
    snapshot(NODES, "start");
    for (long nth = calls; nth > 0; nth -= step) {
        test_context("directories %s, pause at call %ld of %ld", nodes, nth, calls);
        snapshot("start", NODES);
        race.paused.fault = (struct fault){.kind = FAULT_STOP, .nth = nth};
        struct running paused = job_start(&race.paused);
        if (race.locks == FALSE_LOCKS) remove_locks(nodes);
        struct result other = job_run(&race.other);
        struct result late = job_finish(&paused);
        race.check(&late, &other);
    }
}

static const char *directories;

static void run_races(struct race race) {
    run_race(race, directories = "0");
    run_race(race, directories = "01");
}

/* The store verifies, and all its versions load. */
static struct contents contents(void) {
    return contents_of(&(struct job){.nodes = directories}, false);
}

static void check_succeeded(const struct result *result) {
    if (result->error.status != CAIRN_OK) FAIL("%s", result->error.message);
}

/* Beside a writer that has stopped in the middle of its commit, the outcome cannot be known. */
static bool has_won(const struct result *result) {
    if (result->error.status != CAIRN_BUSY && result->error.status != CAIRN_CONFLICT)
        check_succeeded(result);
    return result->error.status == CAIRN_OK;
}

static void check_save_and_prune(const struct result *save, const struct result *prune) {
    check_succeeded(save);
    struct contents found = contents();
    CHECK_EQUAL(found.head, NEW);
    if (has_won(prune)) CHECK_EQUAL(found.generations & GENERATION(OLD), 0);
}

static void check_prune_and_save(const struct result *prune, const struct result *save) {
    check_save_and_prune(save, prune);
}

#define SAVING(...) \
    { IMPATIENT, .steps = {RESUME, SAVE(NEW)}, __VA_ARGS__ }
#define DOING(...)                                \
    {                                             \
        IMPATIENT, .steps = { STEP(__VA_ARGS__) } \
    }

static void a_prune_fails_no_save_that_is_under_way(void **unused) {
    (void)unused;
    run_races((struct race){SAVING(), DOING(PRUNE, .keep = 1), TRUE_LOCKS, check_save_and_prune});
}

static void a_stopped_prune_fails_no_save(void **unused) {
    (void)unused;
    run_races((struct race){DOING(PRUNE, .keep = 1), SAVING(), TRUE_LOCKS, check_prune_and_save});
}

static void check_tag_and_save(const struct result *tag, const struct result *save) {
    check_succeeded(save);
    if (tag->error.status == CAIRN_NOT_FOUND) CHECK_CONTAINS(tag->error.message, "was pruned");
    bool is_tagged = tag->error.status != CAIRN_NOT_FOUND && has_won(tag);
    struct contents found = contents();
    CHECK_EQUAL(found.head, NEW);
    if (is_tagged) CHECK(found.generations & GENERATION(OLD));
}

static void an_acknowledged_tag_keeps_its_version_from_a_racing_save(void **unused) {
    (void)unused;
    run_races((struct race){DOING(TAG, .selector = "@1", .word = "mine"), SAVING(.keep_last = 1),
                            FALSE_LOCKS, check_tag_and_save});
}

static void check_rollback_and_save(const struct result *rollback, const struct result *save) {
    struct contents found = contents();
    if (has_won(save)) CHECK(found.generations & GENERATION(NEW));
    CHECK(has_won(save) || has_won(rollback));
    if (!has_won(save)) CHECK_EQUAL(found.head, OLD);
    CHECK(found.generations & GENERATION(HEAD));
}

static void a_rollback_loses_no_save(void **unused) {
    (void)unused;
    run_races((struct race){DOING(MOVE_HEAD, .selector = "@1"), SAVING(), FALSE_LOCKS,
                            check_rollback_and_save});
}

static void check_two_saves(const struct result *first, const struct result *second) {
    uint64_t owed =
        (has_won(first) ? GENERATION(RIVAL) : 0) | (has_won(second) ? GENERATION(NEW) : 0);
    CHECK(owed != 0);
    CHECK_EQUAL(contents().generations & owed, owed);
}

static void two_jobs_lose_no_save(void **unused) {
    (void)unused;
    struct job rival = {IMPATIENT, .steps = {RESUME, SAVE(RIVAL)}};
    run_races((struct race){rival, SAVING(), FALSE_LOCKS, check_two_saves});
}

static void check_bystander(const struct result *bystander, const struct result *save) {
    check_succeeded(save);
    check_succeeded(bystander);
    CHECK_EQUAL(contents().generations, GENERATION(NEW));
}

static void check_repair(const struct result *repair, const struct result *save) {
    check_succeeded(save);
    (void)has_won(repair);
    CHECK_EQUAL(contents().generations, GENERATION(NEW));
}

static void a_stopped_repair_fails_no_save(void **unused) {
    (void)unused;
    run_races((struct race){DOING(REPAIR), SAVING(.keep_last = 1), TRUE_LOCKS, check_repair});
}

/* The job starts after the reader, which has therefore left no lease. */
static void readers_take_no_pruning_for_damage(void **unused) {
    (void)unused;
    const struct step readers[] = {STEP(VERIFY), STEP(VERIFY, .word = "latest"), STEP(LOAD),
                                   STEP(ARCHIVE, .selector = "latest", .word = NODES "/a"),
                                   STEP(ARCHIVE, .word = NODES "/a")};
    for (size_t i = 0; i < COUNT(readers); i++) {
        run_race(
            (struct race){
                {.steps = {readers[i]}}, SAVING(.keep_last = 1), TRUE_LOCKS, check_bystander},
            directories = i == 0 || long_tier() ? "01" : "0");
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(a_prune_fails_no_save_that_is_under_way),
        TEST(a_stopped_prune_fails_no_save),
        TEST(an_acknowledged_tag_keeps_its_version_from_a_racing_save),
        TEST(a_rollback_loses_no_save),
        TEST(two_jobs_lose_no_save),
        TEST(a_stopped_repair_fails_no_save),
        TEST(readers_take_no_pruning_for_damage),
    };
    return TEST_MAIN(tests, argc, argv);
}
