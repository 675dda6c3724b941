#include "mounts/race.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/cluster.h"

enum { MOST_SAVES = 4096, TAG_EVERY = 5, MOST_SECONDS = 300 };

/* In memory that all the processes share. Each save has an iteration of its own, which also decides
 * its bytes. */
struct ledger {
    unsigned goal;
    time_t deadline;
    atomic_bool has_failed;
    atomic_uint last_iteration; /* That was given out. */
    atomic_uint saves;
    atomic_uint acknowledged[MOST_SAVES]; /* Iterations. */
    atomic_uint refusals;
    atomic_uint prunes;
    atomic_uint loads;
    atomic_uint verifications;
};

struct racer {
    void (*turn)(test_rank *me, struct ledger *ledger);
    const char *path;
    struct ledger *ledger;
};

static bool is_over(const struct ledger *ledger) {
    return ledger->has_failed || ledger->saves >= ledger->goal || time(NULL) > ledger->deadline;
}

/* The second tensor never changes, so versions refer to the segments of pruned ones. */
static void add_model(test_rank *me) {
    test_add(me, test_whole("trained", CAIRN_F32, SHAPE(64, 1024)));
    test_add(me, test_whole("frozen", CAIRN_F32, SHAPE(576, 1024)));
}

static cairn_status load(test_rank *me, const char *selector, uint64_t *iteration) {
    cairn_report *report = NULL;
    cairn_status status = test_try_load(me, selector, NULL, &report);
    if (status != CAIRN_OK) return status;
    CHECK_STRING(report->fallback, NULL);
    *iteration = report->iteration;
    cairn_free(report);
    CHECK(test_shard_holds(me->state.shards[0], *iteration));
    CHECK(test_shard_holds(me->state.shards[1], 1));
    return status;
}

/* Whether the call succeeded. It may fail only for having lost a race. */
static bool has_won(test_rank *me, cairn_status status) {
    if (status != CAIRN_CONFLICT && status != CAIRN_BUSY) CHECK_OK(me, status);
    return status == CAIRN_OK;
}

/* The head must be no older than any save that was acknowledged before the call, on either host. */
static bool load_head(test_rank *me, const struct ledger *ledger) {
    unsigned saves = ledger->saves;
    uint64_t owed = saves > 0 ? ledger->acknowledged[saves - 1] : 0;
    uint64_t iteration = 0;
    cairn_status status = load(me, "latest", &iteration);
    if (status != CAIRN_EMPTY && !has_won(me, status)) return false;
    if (iteration < owed)
        FAIL("the head is iteration %" PRIu64 ", after %" PRIu64 " was saved", iteration, owed);
    return true;
}

static test_text tag_of(uint64_t iteration) {
    return test_format("t%" PRIu64, iteration);
}

static void write_once(test_rank *me, struct ledger *ledger) {
    if (!load_head(me, ledger)) return;
    unsigned iteration = ++ledger->last_iteration;
    test_text tag = tag_of(iteration);
    test_shard_fill(me->state.shards[0], iteration);
    test_shard_fill(me->state.shards[1], 1);
    cairn_save_options *options =
        OPTIONS(cairn_save_options, .tag = iteration % TAG_EVERY == 0 ? tag.text : NULL);
    if (has_won(me, cairn_save(me->store, iteration, me->state.handle, options, &me->error))) {
        ledger->acknowledged[ledger->saves++] = iteration;
    } else {
        ledger->refusals++;
    }
}

static void prune_once(test_rank *me, struct ledger *ledger) {
    if (ledger->saves == 0) return;
    test_open_at(me, ((const struct racer *)me->context)->path, NULL);
    ledger->prunes += has_won(me, try_prune(me, 2));
}

static void read_once(test_rank *me, struct ledger *ledger) {
    test_open_at(me, ((const struct racer *)me->context)->path, NULL);
    ledger->loads += load_head(me, ledger);
    if (ledger->saves > 0)
        ledger->verifications += has_won(me, cairn_verify(me->store, "latest", NULL, &me->error));
}

static void take_turns(test_rank *me) {
    const struct racer *racer = me->context;
    unsigned seed = (unsigned)getpid();
    test_open_at(me, racer->path, NULL);
    add_model(me);
    while (!is_over(racer->ledger)) {
        racer->turn(me, racer->ledger);
        expect_no_warning(me);
        (void)usleep((useconds_t)(rand_r(&seed) % 30000));
    }
}

static void run_racer(void *racer) {
    test_run_ranks(1, take_turns, racer);
}

static pid_t start_racer(struct racer racer) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) return child;
    test_outcome outcome;
    test_catch(run_racer, &racer, &outcome);
    if (outcome.result == TEST_PASSED) _exit(EXIT_SUCCESS);
    racer.ledger->has_failed = true;
    (void)fprintf(stderr, "on %s: %s\n", racer.path, outcome.message);
    _exit(EXIT_FAILURE);
}

/* Every writer loads before it saves, so all that were acknowledged lie on the head's line. */
static void audit(test_rank *me) {
    const struct racer *racer = me->context;
    cairn_history *history = NULL;
    test_open_at(me, racer->path, NULL);
    add_model(me);
    CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
    for (unsigned i = 0; i < racer->ledger->saves; i++) {
        uint64_t saved = racer->ledger->acknowledged[i];
        bool is_listed = false;
        for (size_t v = 0; v < history->count; v++)
            is_listed |= history->items[v]->iteration == saved;
        if (!is_listed) FAIL("iteration %" PRIu64 " was acknowledged, and is lost", saved);
        if (saved % TAG_EVERY != 0) continue;
        uint64_t loaded = 0;
        CHECK_OK(me, load(me, tag_of(saved).text, &loaded));
        CHECK_EQUAL(loaded, saved);
    }
    cairn_free(history);
    CHECK(load_head(me, racer->ledger));
    check_verifies(me);
}

void race(const char *first, const char *second, unsigned saves) {
    struct ledger *ledger =
        mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(ledger != MAP_FAILED && saves < MOST_SAVES / 2);
    ledger->goal = saves;
    ledger->deadline = time(NULL) + MOST_SECONDS;
    const struct racer racers[] = {{write_once, first, ledger}, {write_once, second, ledger},
                                   {write_once, first, ledger}, {prune_once, second, ledger},
                                   {read_once, first, ledger},  {read_once, second, ledger}};
    pid_t children[COUNT(racers)];
    for (size_t i = 0; i < COUNT(racers); i++) children[i] = start_racer(racers[i]);
    unsigned failures = 0;
    for (size_t i = 0; i < COUNT(racers); i++) {
        int status = 0;
        failures += waitpid(children[i], &status, 0) != children[i] || status != 0;
    }
    CHECK_EQUAL(failures, 0);
    CHECK(ledger->saves >= saves);
    test_run_ranks(1, audit, &(struct racer){.path = first, .ledger = ledger});
    test_run_ranks(1, audit, &(struct racer){.path = second, .ledger = ledger});
    if (saves > TAG_EVERY) {
        print_message(
            "%u saves acknowledged, %u refused, none lost; %u prunes, %u loads, %u verifications\n",
            ledger->saves, ledger->refusals, ledger->prunes, ledger->loads, ledger->verifications);
        CHECK(ledger->prunes > 0 && ledger->loads > 0 && ledger->verifications > 0);
    }
    CHECK(munmap(ledger, sizeof *ledger) == 0);
}
