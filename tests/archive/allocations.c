/* Training runs under a scheduler that does everything at random. It requeues jobs onto any nodes
 * and rank counts, wipes nodes, kills and pauses jobs in the middle of a call, and starts a second
 * job beside the first. An operator rolls the run back, and the archive has outages.
 *
 * allocations/run.c and oracle.c check the promises. A failure prints the run's steps and its seed.
 * CAIRN_TEST_SEED starts from that seed again, though the timing of threads may differ. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "archive/allocations/run.h"
#include "support/support.h"

enum { NODES = 7, ROUNDS_PER_RUN = 20, QUICK_RUNS = 4, LONG_RUNS = 200 };

/* About how many calls a rank makes for a save, with its archiving. */
enum { CALLS_PER_SAVE = 400 };

static struct scheduler {
    struct run run;
    test_random random;
    struct job_setup trainer; /* With the nodes of the last trainer. */
    bool has_outages;
    node_set knows_archive;   /* Nodes that surely hold a catalog which has reached the archive. */
    struct allocation *stray; /* A job that the scheduler has lost track of, or NULL. */
    char *trace;
    size_t trace_size;
} scheduler;

static struct run *const run = &scheduler.run;

static int below(int limit) {
    return (int)test_random_below(&scheduler.random, (uint64_t)limit);
}

static bool percent(int chance) {
    return below(100) < chance;
}

/* ---- Nodes and outages ----------------------------------------------------------------------- */

static node_set busy_nodes(void) {
    return scheduler.stray != NULL && is_live(scheduler.stray) ? scheduler.stray->nodes : 0;
}

static void wipe(node_set nodes) {
    nodes &= ~busy_nodes();
    for (int node = 0; node < NODES; node++) {
        if ((nodes >> node & 1) == 0) continue;
        (void)fprintf(run->trace, "node %d is wiped\n", node);
        test_remove_tree(node_directory((char)('0' + node)).text);
    }
    oracle_wiped(&run->oracle, nodes);
    scheduler.knows_archive &= ~nodes;
}

static char free_node(void) {
    int node = below(NODES);
    while (busy_nodes() >> node & 1) node = (node + 1) % NODES;
    return (char)('0' + node);
}

/* The last trainer's nodes, those with one replaced, or any. Ranks may share a node. */
static void choose_nodes(char *nodes) {
    int ranks = (int)strlen(nodes);
    if (ranks > 0 && (set_of(nodes) & busy_nodes()) == 0 && percent(45)) {
        if (percent(40)) nodes[below(ranks)] = free_node();
        return;
    }
    ranks = 1 + below(percent(75) ? 2 : MAX_RANKS);
    for (int rank = 0; rank < ranks; rank++) nodes[rank] = free_node();
    nodes[ranks] = '\0';
}

/* Until then there is no outage and no second job. Either could let two jobs each create a store,
 * and nodes that hold another store than the archive are rightly refused. */
static bool archive_has_store(void) {
    return run->oracle.owed_head != 0;
}

static void maybe_change_outage(int chance_to_begin, int chance_to_end) {
    if (archive_state() != ARCHIVE_UP) {
        if (percent(chance_to_end)) run_set_archive(run, ARCHIVE_UP);
    } else if (scheduler.has_outages && archive_has_store() && percent(chance_to_begin)) {
        run_set_archive(run, percent(40) ? ARCHIVE_MISSING : ARCHIVE_FAILING);
    }
}

/* Short if another job is live, since that may pause while it holds the archive's lock. */
static double choose_timeout(void) {
    bool is_alone = true;
    for (int i = 0; i < MAX_ALLOCATIONS; i++) is_alone &= !is_live(&run->allocations[i]);
    return is_alone ? 40 : 0.4;
}

/* ---- The operator ---------------------------------------------------------------------------- */

/* A version with data from the log of `allocation`, mostly a recent one on the head's line. */
static bool choose_version(struct allocation *allocation, struct listed *chosen) {
    run_step(run, allocation, DO_LIST, NULL);
    bool any_branch = percent(25);
    bool found = false;
    for (size_t i = 0; is_running(allocation) && i < run->reply.count; i++) {
        const struct listed *version = &run->reply.versions[i];
        if (!(version->archived || version->on_nodes) || !(any_branch || version->on_line))
            continue;
        *chosen = *version;
        found = true;
        if (!version->is_head && percent(50)) break;
    }
    return found;
}

static void arm(struct allocation *allocation, enum fault_kind kind) {
    allocation->fault =
        (struct fault){.kind = kind,
                       .rank = percent(50) ? 0 : below(allocation->job.ranks),
                       .nth = 1 + below(percent(50) ? CALLS_PER_SAVE / 3 : CALLS_PER_SAVE)};
}

/* From a login node that sees only the archive, or on the last trainer's nodes. */
static void roll_back_from_the_shell(bool nodes_are_free) {
    struct job_setup setup = {.is_tool = true, .timeout = choose_timeout()};
    if (nodes_are_free && percent(35) && (set_of(scheduler.trainer.nodes) & busy_nodes()) == 0) {
        memcpy(setup.nodes, scheduler.trainer.nodes, sizeof setup.nodes);
        setup.has_archive = setup.nodes[0] != '\0' && percent(60);
        setup.archive_every = setup.has_archive ? UINT64_MAX : 0; /* As --archive sets it. */
    }
    bool needs_archive = setup.nodes[0] == '\0' || setup.has_archive;
    if (needs_archive && archive_state() == ARCHIVE_MISSING) return;
    struct allocation *shell = run_open(run, &setup);
    struct listed version;
    if (choose_version(shell, &version)) {
        if (percent(15)) arm(shell, FAULT_KILL);
        run_step(run, shell, DO_MOVE_HEAD, &version);
    }
    run_step(run, shell, DO_CLOSE, NULL);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

static void take_random_step(struct allocation *job) {
    struct listed version;
    int choice = below(100);
    if (choice < 62) {
        run_step(run, job, DO_SAVE, NULL);
    } else if (choice < 72) {
        run_step(run, job, DO_SAVE_ASYNC, NULL);
    } else if (choice < 82) {
        if (choose_version(job, &version)) run_step(run, job, DO_ROLLBACK, &version);
    } else if (choice < 86) {
        if (choose_version(job, &version)) run_step(run, job, DO_PEEK, &version);
    } else {
        run_step(run, job, choice < 96 ? DO_WAIT : DO_ARCHIVE_NOW, NULL);
    }
    if (is_running(job) && job->confirmed) scheduler.knows_archive |= job->nodes;
}

/* The stray job wakes, if it was paused, and carries on as if it were the only one. */
static void let_the_stray_job_work(void) {
    struct allocation *stray = scheduler.stray;
    if (stray == NULL) return;
    run_wake(run, stray);
    if (percent(40)) {
        run_step(run, stray, DO_SAVE, NULL);
        run_step(run, stray, DO_WAIT, NULL);
    }
    take_random_step(stray);
    if (percent(50)) {
        if (percent(60)) run_step(run, stray, DO_CLOSE, NULL);
        run_kill(run, stray);
    }
    if (!is_live(stray)) scheduler.stray = NULL;
}

static void run_trainer(void) {
    choose_nodes(scheduler.trainer.nodes);
    /* Nodes that have never had the archive cannot tell a missing one from a new run. */
    if (archive_state() == ARCHIVE_MISSING &&
        (set_of(scheduler.trainer.nodes) & scheduler.knows_archive) == 0) {
        run_set_archive(run, ARCHIVE_FAILING);
    }
    scheduler.trainer.timeout = choose_timeout();
    struct allocation *job = run_start(run, &scheduler.trainer);
    int steps = 1 + below(5);
    int faulty_step = percent(45) ? below(steps) : -1;
    for (int step = 0; step < steps && is_running(job); step++) {
        maybe_change_outage(8, 25);
        if (percent(4)) roll_back_from_the_shell(false);
        if (percent(15)) let_the_stray_job_work();
        if (step == faulty_step) {
            arm(job, scheduler.stray == NULL && percent(35) ? FAULT_STOP : FAULT_KILL);
        }
        take_random_step(job);
    }
    if (percent(40)) run_step(run, job, DO_CLOSE, NULL);
    bool may_stray = scheduler.stray == NULL && archive_has_store();
    if (is_live(job) && may_stray && (job->paused || percent(15))) {
        scheduler.stray = job;
    } else {
        run_kill(run, job);
    }
}

static void simulate_run(uint64_t seed) {
    test_context("seed %" PRIu64, seed);
    test_scratch_enter(false);
    archive_begin();
    run->oracle = (struct oracle){0};
    run->trace = open_memstream(&scheduler.trace, &scheduler.trace_size);
    CHECK(run->trace != NULL);
    scheduler.random = (test_random){test_mix(seed)};
    scheduler.knows_archive = 0;
    scheduler.has_outages = percent(60);
    scheduler.trainer = (struct job_setup){.has_archive = true};
    scheduler.trainer.archive_every = 1 + (uint64_t)below(3);
    scheduler.trainer.keep_last = (uint64_t)below(4);
    scheduler.trainer.archive_keep_last = percent(30) ? 2 + (uint64_t)below(2) : 0;
    (void)fprintf(run->trace, "archive_every %" PRIu64 ", keep %" PRIu64 " and %" PRIu64 "\n",
                  scheduler.trainer.archive_every, scheduler.trainer.keep_last,
                  scheduler.trainer.archive_keep_last);

    for (int round = 0; round < ROUNDS_PER_RUN; round++) {
        if (percent(25)) wipe(percent(25) ? ~0U : 1U << below(NODES));
        maybe_change_outage(8, 50);
        if (percent(20)) roll_back_from_the_shell(true);
        run_trainer();
        if (percent(45)) let_the_stray_job_work();
    }
    if (scheduler.stray != NULL) run_kill(run, scheduler.stray);
    scheduler.stray = NULL;
    run_set_archive(run, ARCHIVE_UP);
    run_check_archive(run);

    CHECK(fclose(run->trace) == 0);
    run->trace = NULL;
    free(scheduler.trace);
    test_scratch_leave();
}

static void promises_hold_under_random_allocations(void **unused) {
    static const char *const event_names[EVENT_KINDS] = {"allocations",
                                                         "starts held to every promise",
                                                         "starts during an outage",
                                                         "starts excused as slow",
                                                         "confirmed first saves",
                                                         "confirmed rollbacks by a job",
                                                         "confirmed rollbacks from the shell",
                                                         "kills in a call",
                                                         "late wakes",
                                                         "conflicts"};
    (void)unused;
    bool is_long = getenv("CAIRN_TEST_LONG") != NULL;
    uint64_t first = test_seed(1);
    for (uint64_t seed = first; seed < first + (is_long ? LONG_RUNS : QUICK_RUNS); seed++) {
        simulate_run(seed);
    }
    for (int event = 0; event < EVENT_KINDS; event++) {
        printf("%6ld %s\n", run->events[event], event_names[event]);
        if (is_long && event != EVENT_EXCUSED_START) CHECK(run->events[event] >= 20);
    }
    CHECK(run->events[EVENT_CHECKED_RESUME] > 10 * run->events[EVENT_EXCUSED_START]);
}

/* After a failure, show the run's steps and end its jobs. */
static int clean_up(void **unused) {
    (void)unused;
    if (run->trace == NULL) return 0;
    (void)fclose(run->trace);
    printf("%s(after %ld allocations)\n", scheduler.trace, run->events[EVENT_ALLOCATION]);
    free(scheduler.trace);
    for (int i = 0; i < MAX_ALLOCATIONS; i++) job_kill(&run->allocations[i].job);
    test_scratch_leave();
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(promises_hold_under_random_allocations, clean_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
