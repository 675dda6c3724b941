/* Random events in the life of a store with two copies, against a model of what was promised.
 *
 * The promise holds while at most one directory is out of touch: absent, stale, replaced or with
 * damaged catalogs. So mishaps befall one directory, the suspect, until a save or a repair has
 * brought it back. */
#include <inttypes.h>
#include <string.h>

#include "faults/harness/nodes.h"

enum { EVENTS = 28, MAX_GENERATIONS = 64 };

struct version {
    uint64_t number;  /* 0 unless its save was acknowledged. */
    unsigned without; /* The directories, as bits, that may lack their copies of it. */
    bool single;      /* Saved with one copy. */
    bool tagged;
    bool perhaps_pruned;
};

struct world {
    test_random random;
    int directories;
    uint64_t next;  /* Generation. */
    uint64_t heads; /* The last acknowledged head, and all that were attempted since. */
    struct version versions[MAX_GENERATIONS];
    unsigned suspect; /* This and the next are one bit or none. */
    unsigned absent;
    bool suspect_is_stale;
    char nodes[MAX_RANKS + 1];
    char further[MAX_RANKS + 1];
    test_text selector;
    test_text tag;
};

static uint64_t below(struct world *world, uint64_t limit) {
    return test_random_below(&world->random, limit);
}

static unsigned present(const struct world *world) {
    return ((1U << world->directories) - 1) & ~world->absent;
}

static bool at_most_one(unsigned bits) {
    return (bits & (bits - 1)) == 0;
}

static bool must_load(const struct world *world, uint64_t generation) {
    const struct version *version = &world->versions[generation];
    return version->number && !version->perhaps_pruned &&
           at_most_one(version->without | world->absent);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

/* A rank for each of those directories, in any order. */
static struct job job_on(struct world *world, unsigned directories) {
    size_t count = 0;
    memset(world->nodes, 0, sizeof world->nodes);
    for (int node = 0; node < world->directories; node++) {
        if (!(directories >> node & 1)) continue;
        size_t place = below(world, count + 1);
        world->nodes[count++] = world->nodes[place];
        world->nodes[place] = (char)('0' + node);
    }
    return (struct job){.nodes = world->nodes};
}

/* A job, or a command from the shell, which may be given only a part of the store. */
static struct job job_or_command(struct world *world) {
    if (below(world, 2)) return job_on(world, present(world));
    unsigned part = present(world) & (unsigned)below(world, 8);
    /* Alone, a directory that went back in time cannot know of the others: that is the limit. */
    if (part == 0 || (part == world->suspect && world->suspect_is_stale)) part = present(world);
    struct job job = job_on(world, part);
    memcpy(world->further, world->nodes + 1, MAX_RANKS);
    world->nodes[1] = '\0';
    job.further = world->further;
    job.options.whole_store = true;
    return job;
}

/* Run it, with a fault half of the time, and return whether its last step was acknowledged. */
static bool attempt(struct world *world, struct job *job, int last, struct result *result) {
    static const struct {
        enum fault_kind kind;
        uint64_t calls;
    } faults[] = {{FAULT_KILL, 300}, {FAULT_KILL, 100}, {FAULT_WRITE, 60}, {FAULT_FULL_DISK, 30}};
    uint64_t choice = below(world, 2 * COUNT(faults));
    if (choice < COUNT(faults)) {
        job->fault.kind = faults[choice].kind;
        job->fault.rank = (int)below(world, strlen(job->nodes));
        job->fault.nth = 1 + (long)below(world, faults[choice].calls);
        job->fault.lasting = below(world, 2);
    }
    uint64_t before = job->options.whole_store ? test_tree_hash(NODES) : 0;
    *result = job_run(job);
    if (succeeded(&result->steps[last])) return true;
    if (result->tally.struck[0]) return false;

    /* Nothing else may fail, but for a command that sees too little, and it changes nothing. */
    bool whole = job->further && (int)strlen(job->further) + 1 == world->directories;
    if (!job->options.whole_store || (whole && !world->suspect)) FAIL("%s", result->error.message);
    if (!world->suspect) CHECK(test_tree_hash(NODES) == before);
    return false;
}

static void check_resumed(const struct world *world, const struct outcome *load) {
    if (!succeeded(load)) return;
    if (load->fell_back) FAIL("fell back: %s", load->report);
    if (!(world->heads & GENERATION(load->generation)))
        FAIL("resumed %" PRIu64 ", which is not in %#" PRIx64, load->generation, world->heads);
}

static struct job begin_save(struct world *world) {
    struct job job = job_on(world, present(world));
    uint64_t generation = world->next++;
    CHECK(generation < MAX_GENERATIONS);
    world->heads |= GENERATION(generation);
    world->versions[generation] =
        (struct version){.without = world->absent, .single = at_most_one(present(world))};
    job.steps[0] = (struct step)RESUME;
    job.steps[1] = (struct step)SAVE(generation);
    return job;
}

static void acknowledge_save(struct world *world, uint64_t generation, uint64_t number) {
    for (uint64_t other = 1; other < world->next; other++)
        CHECK(world->versions[other].number < number);
    world->versions[generation].number = number;
    world->heads = GENERATION(generation);
    if (world->absent) return;
    world->suspect = 0;
    world->suspect_is_stale = false;
}

static void save(struct world *world) {
    struct job job = begin_save(world);
    struct result result;
    bool saved = attempt(world, &job, 1, &result);
    check_resumed(world, &result.steps[0]);
    if (saved) acknowledge_save(world, job.steps[1].generation, result.steps[1].version);
}

/* One job is stopped at some call, and another runs meanwhile. Neither may undo the other. */
static void two_writers(struct world *world) {
    /* Both save one iteration, so that either may follow the other. */
    world->next += world->next % 2;
    struct job jobs[2] = {begin_save(world), begin_save(world)};
    jobs[0].fault.kind = FAULT_STOP;
    jobs[0].fault.rank = (int)below(world, strlen(world->nodes));
    jobs[0].fault.nth = 1 + (long)below(world, 300);
    jobs[1].options.timeout = 0.02;
    struct running first = job_start(&jobs[0]);
    struct result results[2];
    results[1] = job_run(&jobs[1]);
    results[0] = job_finish(&first);

    const struct outcome *saves[] = {&results[0].steps[1], &results[1].steps[1]};
    for (int i = 0; i < 2; i++) {
        cairn_status status = results[i].error.status;
        check_resumed(world, &results[i].steps[0]);
        if (status != CAIRN_OK && status != CAIRN_BUSY && status != CAIRN_CONFLICT)
            FAIL("%s", results[i].error.message);
    }
    int later = saves[1]->version > saves[0]->version;
    CHECK(succeeded(saves[later]));
    if (succeeded(saves[!later])) {
        CHECK_EQUAL(results[later].steps[0].generation, jobs[!later].steps[1].generation);
        acknowledge_save(world, jobs[!later].steps[1].generation, saves[!later]->version);
    }
    acknowledge_save(world, jobs[later].steps[1].generation, saves[later]->version);
}

/* Any version that must load, as `world->selector`, or 0. */
static uint64_t select_version(struct world *world) {
    uint64_t generation = 1 + below(world, world->next - 1);
    while (generation < world->next && !must_load(world, generation)) generation++;
    if (generation == world->next) return 0;
    world->selector = test_format("@%" PRIu64, world->versions[generation].number);
    return at_most_one(world->versions[generation].without | world->suspect) ? generation : 0;
}

static void roll_back(struct world *world) {
    uint64_t generation = select_version(world);
    if (generation == 0) return;
    struct job job = job_or_command(world);
    job.steps[0] = (struct step){job.further ? STEP_MOVE_HEAD : STEP_ROLLBACK, generation,
                                 .selector = world->selector.text};
    struct result result;
    if (attempt(world, &job, 0, &result)) world->heads = 0;
    if (succeeded(&result.steps[0]) || result.tally.struck[0])
        world->heads |= GENERATION(generation);
}

static void tag(struct world *world) {
    uint64_t generation = select_version(world);
    if (generation == 0) return;
    struct job job = job_or_command(world);
    world->tag = test_format("tag%" PRIu64, generation);
    job.steps[0] =
        (struct step)STEP(TAG, .selector = world->selector.text, .word = world->tag.text);
    struct result result;
    if (attempt(world, &job, 0, &result)) world->versions[generation].tagged = true;
}

static void prune(struct world *world) {
    struct job job = job_or_command(world);
    job.steps[0] = (struct step)STEP(PRUNE, .keep = 1 + below(world, 2));
    struct result result;
    if (!attempt(world, &job, 0, &result) && !result.tally.struck[0]) return;
    for (uint64_t generation = 1; generation < world->next; generation++) {
        struct version *version = &world->versions[generation];
        if (!version->tagged && world->heads != GENERATION(generation))
            version->perhaps_pruned = true;
    }
}

static void repair(struct world *world) {
    if (world->absent) return;
    struct job job = job_on(world, present(world));
    job.steps[0] = (struct step)STEP(REPAIR);
    struct result result = job_run(&job);
    bool all_whole = true;
    for (uint64_t generation = 1; generation < world->next; generation++) {
        struct version *version = &world->versions[generation];
        if (!at_most_one(version->without))
            all_whole = false;
        else if (!version->single && version->number)
            version->without = 0;
    }
    if (result.error.status != CAIRN_OK && (all_whole || result.error.status != CAIRN_DAMAGED))
        FAIL("%s\n%s", result.error.message, result.steps[0].report);
    world->suspect = 0;
    world->suspect_is_stale = false;
}

/* ---- Mishaps --------------------------------------------------------------------------------- */

/* Choose the suspect and return its name, or 0 if a mishap now would pass the limit. */
static char choose_suspect(struct world *world, bool loses_data) {
    unsigned suspect = world->suspect;
    if (!suspect) suspect = 1U << below(world, (uint64_t)world->directories);
    for (uint64_t generation = 1; generation < world->next; generation++) {
        if ((world->heads & GENERATION(generation)) &&
            !at_most_one(world->versions[generation].without | suspect))
            return 0;
    }
    for (uint64_t generation = 1; loses_data && generation < world->next; generation++)
        world->versions[generation].without |= suspect;
    world->suspect = suspect;
    return (char)('0' + __builtin_ctz(suspect));
}

static void leave_or_return(struct world *world) {
    if (world->absent)
        world->absent = 0;
    else if (choose_suspect(world, false))
        world->absent = world->suspect;
}

static void replace(struct world *world) {
    char node = choose_suspect(world, true);
    if (node) test_remove_tree(node_path(node).text);
}

static void back_up(struct world *world) {
    (void)world;
    snapshot(NODES, "backup");
}

static void restore(struct world *world) {
    char node = choose_suspect(world, true);
    if (!node) return;
    snapshot(test_format("backup/%c", node).text, node_path(node).text);
    world->suspect_is_stale = true;
}

static void damage_catalogs(struct world *world) {
    char node = choose_suspect(world, false);
    uint64_t which = 1 + below(world, 3);
    for (int i = 0; node && i < 2; i++) {
        test_text path = test_format("%s/catalog.%c", node_path(node).text, 'a' + i);
        uint64_t bytes = test_tree_bytes(path.text);
        if (!(which >> i & 1) || bytes == 0) continue;
        uint64_t how = below(world, 3);
        if (how == 0) flip_bit(path.text, below(world, bytes * 8));
        if (how == 1) cut_file(path.text, below(world, bytes));
        if (how == 2) test_remove_tree(path.text);
    }
}

/* ---- The sequence ---------------------------------------------------------------------------- */

#define EVENT(function) \
    { #function, function }

static const struct {
    const char *name;
    void (*happen)(struct world *);
} events[] = {
    EVENT(save),
    EVENT(save),
    EVENT(save),
    EVENT(save),
    EVENT(save),
    EVENT(two_writers),
    EVENT(roll_back),
    EVENT(roll_back),
    EVENT(tag),
    EVENT(prune),
    EVENT(repair),
    EVENT(leave_or_return),
    EVENT(leave_or_return),
    EVENT(replace),
    EVENT(back_up),
    EVENT(restore),
    EVENT(damage_catalogs),
};

/* Whether the suspect has the index of a version that no other directory has. */
static bool suspect_has_more(const struct world *world) {
    test_text path = node_path((char)('0' + __builtin_ctz(world->suspect)));
    for (size_t i = 0; i < count_files(path.text, ".table"); i++) {
        if (count_files(NODES, strrchr(nth_file(path.text, ".table", i).text, '/')) == 1)
            return true;
    }
    return false;
}

/* Without its catalogs, nothing says that such a version was a killed save's, so the store refuses
 * to go on until a repair gives it up. */
static void repair_if_asked(struct world *world) {
    if (!world->suspect || world->absent || !suspect_has_more(world)) return;
    struct job job = job_on(world, present(world));
    job.steps[0] = (struct step)RESUME;
    cairn_error error = job_run(&job).error;
    if (error.status == CAIRN_OK) return;
    CHECK_CONTAINS(error.message, "catalog", "repair");
    repair(world);
}

static void check_promises(struct world *world, bool survey) {
    repair_if_asked(world);
    struct job job = job_on(world, present(world));
    job.steps[0] = (struct step)RESUME;
    if (survey) job.steps[1] = (struct step)STEP(SURVEY);
    struct result result = job_succeed(&job);
    check_resumed(world, &result.steps[0]);
    for (uint64_t generation = 1; survey && generation < world->next; generation++) {
        if (must_load(world, generation) && !(result.steps[1].readable & GENERATION(generation)))
            FAIL("generation %" PRIu64 " is lost: %s", generation, result.steps[1].report);
    }
}

static void run_sequence(uint64_t seed) {
    struct world world = {.random = {seed}, .directories = 2 + (int)(seed % 2), .next = 1};
    test_context("seed %" PRIu64, seed);
    test_remove_tree(NODES);
    struct job first = begin_save(&world);
    first.steps[0] = first.steps[1];
    first.steps[1].verb = STEP_END;
    acknowledge_save(&world, 1, job_succeed(&first).steps[0].version);
    back_up(&world);

    for (int i = 1; i <= EVENTS; i++) {
        uint64_t event = below(&world, COUNT(events));
        test_context("seed %" PRIu64 ", event %d (%s)", seed, i, events[event].name);
        events[event].happen(&world);
        check_promises(&world, i % 4 == 0);
    }
}

static void
nothing_acknowledged_is_lost_while_one_directory_at_most_is_out_of_touch(void **unused) {
    (void)unused;
    uint64_t sequences = long_tier() ? 200 : 4;
    for (uint64_t i = 0; i < sequences; i++) run_sequence(test_seed(5) + i);
    print_message("%" PRIu64 " sequences of %d events\n", sequences, EVENTS);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(nothing_acknowledged_is_lost_while_one_directory_at_most_is_out_of_touch),
    };
    return TEST_MAIN(tests, argc, argv);
}
