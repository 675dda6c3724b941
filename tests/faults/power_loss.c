/* Record jobs, then cut the power after each change that they made to the file system. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "faults/harness/nodes.h"
#include "faults/harness/power.h"

#define JOURNAL "journal"

enum { LATER = 9, MAX_HEADS = 8, SEEN_SLOTS = 1 << 16 };

/* The heads that a store may have: the last that was acknowledged, and those begun since. */
struct heads {
    size_t count;
    uint64_t generations[MAX_HEADS];
};

struct trial {
    const char *nodes;
    bool redundant; /* Any one directory may be lost with the power. */
    struct recording recording;
    struct outage outage;
    struct heads heads;
    uint64_t *sound; /* Hashes of the outages that passed, so that equal ones are tried once. */
    long tried;
};

static size_t position_of(const struct heads *heads, uint64_t generation) {
    size_t i = 0;
    while (i < heads->count && heads->generations[i] != generation) i++;
    return i;
}

static struct heads heads_after(const struct recording *recording, size_t changes) {
    struct heads heads = {.count = 1};
    for (size_t i = 0; i < changes; i++) {
        const struct entry *entry = recording->changes[i].entry;
        size_t at = position_of(&heads, entry->offset);
        if (entry->kind == ENTRY_BEGUN && at == heads.count) {
            CHECK(heads.count < MAX_HEADS);
            heads.generations[heads.count++] = entry->offset;
        } else if (entry->kind == ENTRY_DONE) {
            heads.count -= at;
            memmove(heads.generations, heads.generations + at, heads.count * sizeof(uint64_t));
        }
    }
    return heads;
}

static void check_head(const struct trial *trial, uint64_t head) {
    if (position_of(&trial->heads, head) == trial->heads.count)
        FAIL("the head is %" PRIu64 ", but %" PRIu64 " was acknowledged", head,
             trial->heads.generations[0]);
}

static void rebuild(const struct trial *trial) {
    test_remove_tree(NODES);
    outage_rebuild(&trial->recording, &trial->outage, false);
}

static void check_resumes(const struct trial *trial, const char *mishap) {
    struct result result = job_run(&(struct job){trial->nodes, .steps = {RESUME}});
    if (result.error.status != CAIRN_OK && result.error.status != CAIRN_EMPTY)
        FAIL("%s: %s", mishap, result.error.message);
    check_head(trial, result.steps[0].generation);
}

/* Of a change that was acknowledged, either catalog file alone is enough. */
static void check_without_first_catalogs(const struct trial *trial) {
    if (trial->heads.count > 1) return;
    for (const char *node = trial->nodes; *node; node++) {
        test_files files = files_ending(node_path(*node).text, ".a");
        for (size_t i = 0; i < files.count; i++) test_remove_tree(files.items[i].path.text);
        free(files.items);
    }
    check_resumes(trial, "without the files a");
}

/* One node does not come back with the power. The job goes on, and then it does come back. */
static void check_without(const struct trial *trial, char node) {
    test_text path = node_path(node);
    rebuild(trial);
    snapshot(path.text, "aside");
    test_remove_tree(path.text);
    check_resumes(trial, path.text);
    if (trial->heads.count == 1) {
        check_without_first_catalogs(trial);
    } else {
        job_succeed(&(struct job){trial->nodes, .steps = {SAVE(LATER)}});
        snapshot("aside", path.text);
        job_succeed(&(struct job){trial->nodes, .steps = {STEP(LOAD, .generation = LATER)}});
    }
}

static void check_outage(void *argument) {
    const struct trial *trial = argument;
    struct job job = {.nodes = trial->nodes};
    rebuild(trial);
    check_head(trial, contents_of(&job, false).head);
    if (long_tier() && !trial->redundant) check_carries_on(&job, LATER);
    for (const char *node = trial->nodes; trial->redundant && *node; node++)
        check_without(trial, *node);
    if (trial->redundant) return;
    rebuild(trial);
    check_without_first_catalogs(trial);
}

static bool passes(struct trial *trial, enum survivors survivors, uint64_t seed,
                   test_outcome *outcome) {
    trial->outage.survivors = survivors;
    trial->outage.seed = seed;
    uint64_t hash = test_hash(outage_rebuild(&trial->recording, &trial->outage, true),
                              trial->heads.generations, trial->heads.count * sizeof(uint64_t));
    if (trial->sound[hash % SEEN_SLOTS] == hash) return true;

    test_context("power lost after %s, survivors %d with seed %" PRIu64,
                 change_describe(&trial->recording, trial->outage.after - 1).text, survivors, seed);
    trial->tried++;
    test_catch(check_outage, trial, outcome);
    if (outcome->result == TEST_PASSED) trial->sound[hash % SEEN_SLOTS] = hash;
    return outcome->result == TEST_PASSED;
}

static bool all_pass_at(struct trial *trial, size_t after, test_outcome *outcome) {
    trial->outage.after = after;
    trial->heads = heads_after(&trial->recording, after);
    for (enum survivors survivors = ALL_SURVIVE; survivors <= LAST_NAME_SURVIVES; survivors++) {
        if (!passes(trial, survivors, 0, outcome)) return false;
    }
    size_t names = outage_unsafe_names(&trial->recording, &trial->outage);
    for (size_t name = 0; name < names; name++) {
        if (!passes(trial, ALL_BUT_ONE_NAME_SURVIVE, name, outcome)) return false;
    }
    for (uint64_t round = 0; round < (long_tier() ? 8 : 1); round++) {
        if (!passes(trial, SOME_SURVIVE, test_mix(test_seed(3) + after * 8 + round), outcome))
            return false;
    }
    return true;
}

static bool all_pass_from(struct trial *trial, size_t first, test_outcome *outcome) {
    for (size_t after = first + 1; after <= trial->recording.count; after++) {
        if (!all_pass_at(trial, after, outcome)) return false;
    }
    return true;
}

static struct result record(struct job job) {
    job.journal = JOURNAL;
    return job.fault.kind == FAULT_NONE ? job_succeed(&job) : job_run(&job);
}

/* Check all outages from that change on. Release the result with finish(). */
static struct trial check_outages(const char *nodes, size_t first) {
    struct trial trial = {.nodes = nodes,
                          .redundant = nodes[1] != '\0',
                          .recording = recording_read(JOURNAL),
                          .sound = test_alloc(SEEN_SLOTS * sizeof(uint64_t))};
    trial.outage = (struct outage){.after = trial.recording.count, .missing_sync = NO_ENTRY};

    /* A change that escaped the recorder would show here. */
    uint64_t real = test_tree_hash(NODES);
    rebuild(&trial);
    CHECK(test_tree_hash(NODES) == real);

    test_outcome outcome;
    if (!all_pass_from(&trial, first, &outcome)) test_raise(&outcome);
    return trial;
}

static void forget(void) {
    test_remove_tree(JOURNAL);
    test_remove_tree(NODES);
}

static long finish(struct trial trial) {
    recording_free(&trial.recording);
    free(trial.sound);
    forget();
    return trial.tried;
}

/* Two kinds of sync have work to do, and yet another would do it in time. */
static bool may_be_spare(const struct trial *trial, size_t sync) {
    const struct recording *recording = &trial->recording;
    /* Every file a must be safe before any file b, but the first directory's own b comes first. */
    if (strstr(recording->changes[sync - 1].entry->path, "0/catalog.a")) return true;
    /* Each directory syncs its parents, which here they share. */
    return trial->redundant && !strstr(change_describe(recording, sync).text, NODES "/");
}

/* The test of the test: leave out each sync in turn, and some outage must do harm. */
static void check_every_sync_is_missed(struct trial *trial) {
    const struct recording *recording = &trial->recording;
    int missed = 0;
    int spare = 0;
    for (size_t i = 0; i < recording->count; i++) {
        if (!sync_has_work(recording, i)) continue;
        test_outcome outcome;
        trial->outage.missing_sync = i;
        bool harmless = all_pass_from(trial, i, &outcome);
        if (harmless && !may_be_spare(trial, i))
            FAIL("nothing is lost without %s", change_describe(recording, i).text);
        missed += !harmless;
        spare += harmless;
    }
    CHECK(missed > spare);
    print_message("%d syncs are missed when left out, and %d are spare\n", missed, spare);
}

/* One process does it all, so that the order of the changes is fixed. */
static void check_life_of_a_store(const char *nodes) {
    struct step back = STEP(MOVE_HEAD, .generation = 1, .selector = "@1");
    record((struct job){"0", nodes + 1, .steps = {SAVE(1), SAVE(2), back}});
    record((struct job){"0", nodes + 1, .keep_last = 1, .steps = {SAVE(3)}});
    struct trial trial = check_outages(nodes, 0);
    print_message("%zu changes, %ld different outages\n", trial.recording.count, trial.tried);
    check_every_sync_is_missed(&trial);
    finish(trial);
}

static void one_directory_survives_and_needs_its_syncs(void **unused) {
    (void)unused;
    check_life_of_a_store("0");
}

static void two_directories_survive_and_need_their_syncs(void **unused) {
    (void)unused;
    if (!long_tier()) test_skip("only in the long tier");
    check_life_of_a_store("01");
}

static size_t changes_so_far(void) {
    struct recording recording = recording_read(JOURNAL);
    recording_free(&recording);
    return recording.count;
}

static void a_save_by_two_ranks_survives(void **unused) {
    (void)unused;
    record((struct job){"01", .keep_last = 1, .steps = {SAVE(1)}});
    size_t first = long_tier() ? 0 : changes_so_far();
    record((struct job){"01", .steps = {SAVE(2)}});
    print_message("%ld different outages\n", finish(check_outages("01", first)));
}

static void a_store_that_grows_and_is_pruned_survives(void **unused) {
    (void)unused;
    if (!long_tier()) test_skip("only in the long tier");
    record((struct job){"01", .steps = {SAVE(1)}});
    size_t first = changes_so_far();
    record((struct job){"012", .steps = {SAVE(2), STEP(PRUNE, .keep = 1)}});
    print_message("%ld different outages\n", finish(check_outages("012", first)));
}

/* A job may find files and folders that are there, but that their killed maker never synced. */
static void a_save_does_not_rely_on_what_a_killed_job_left_unsynced(void **unused) {
    (void)unused;
    long tried = 0;
    struct job doomed = {"0", .steps = {SAVE(1)}};
    long calls = count_calls(doomed, FAULT_KILL, 0);
    for (long nth = 1; nth <= calls; nth++) {
        doomed.fault = (struct fault){.kind = FAULT_KILL, .nth = nth};
        if (strcmp(record(doomed).tally.struck, "fsync") != 0) {
            forget();
            continue;
        }
        size_t first = changes_so_far();
        record((struct job){"0", .steps = {SAVE(2)}});
        tried += finish(check_outages("0", first));
    }
    CHECK(tried > 0);
    print_message("%ld different outages\n", tried);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(one_directory_survives_and_needs_its_syncs),
        TEST(two_directories_survive_and_need_their_syncs),
        TEST(a_save_by_two_ranks_survives),
        TEST(a_store_that_grows_and_is_pruned_survives),
        TEST(a_save_does_not_rely_on_what_a_killed_job_left_unsynced),
    };
    return TEST_MAIN(tests, argc, argv);
}
