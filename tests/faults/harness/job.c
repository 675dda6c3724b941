#include "faults/harness/job.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/harness/journal.h"
#include "support/check.h"

enum { HANG_SECONDS = 60, DESCRIPTORS = 256 };

/* In memory that the rank shares with the test. */
struct rank_result {
    struct result result;
    test_outcome verdict;
};

#define RESULTS_BYTES (MAX_RANKS * sizeof(struct rank_result))

struct rank {
    const struct job *job;
    struct sockets sockets;
    struct result *result;
};

test_text node_path(char node) {
    return test_format(NODES "/%c", node);
}

static int ranks_of(const struct job *job) {
    return (int)strlen(job->nodes);
}

/* ---- In a rank's process --------------------------------------------------------------------- */

static int open_descriptors(void) {
    struct pollfd all[DESCRIPTORS];
    for (int fd = 0; fd < DESCRIPTORS; fd++) all[fd] = (struct pollfd){.fd = fd};
    CHECK(poll(all, DESCRIPTORS, 0) >= 0);
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) count += !(all[fd].revents & POLLNVAL);
    return count;
}

static cairn_status open_store(struct rank *me, cairn_store **store, cairn_error *error) {
    const struct job *job = me->job;
    test_text path = node_path(job->nodes[me->sockets.rank]);
    test_text paths[MAX_RANKS];
    const char *further[MAX_RANKS];
    cairn_retention retention = {.size = sizeof retention, .keep_last = job->keep_last};
    cairn_options options = job->options;
    options.size = sizeof options;
    options.domain = path.text;
    options.directories = further;
    if (options.threads == 0) options.threads = 1;
    if (job->keep_last) options.retention = &retention;
    for (size_t i = 0; job->further && job->further[i]; i++) {
        paths[i] = node_path(job->further[i]);
        further[options.directory_count++] = paths[i].text;
    }
    if (me->sockets.ranks == 1) return cairn_open(path.text, &options, store, error);
    cairn_group group = sockets_group(&me->sockets);
    return cairn_open_group(&group, path.text, &options, store, error);
}

static void take_steps(struct trainer *trainer, const struct step *steps, struct result *result) {
    for (int i = 0; i < MAX_STEPS && steps[i].verb != STEP_END; i++) {
        if (result->error.status != CAIRN_OK && !steps[i].spared) continue;
        fault_spare(steps[i].spared);
        trainer_step(trainer, &steps[i], &result->steps[i]);
        const cairn_error *error = &result->steps[i].error;
        if (result->error.status == CAIRN_OK) result->error = *error;
        if (error->status == CAIRN_TIMEOUT || error->status == CAIRN_DISCONNECTED) return;
    }
}

static void run_rank(void *argument) {
    struct rank *me = argument;
    const struct job *job = me->job;
    struct result *result = me->result;
    struct trainer trainer = {0};
    if (job->journal) journal_start(job->journal);
    trainer_prepare(&trainer, me->sockets.rank, me->sockets.ranks, job->columns);
    int descriptors = open_descriptors();

    fault_plan(me->sockets.rank == job->fault.rank ? &job->fault : &(struct fault){0},
               &result->tally);
    fault_watch(true);
    /* A kill would leave in the shared result an error that the library was about to handle. */
    cairn_error error;
    if (open_store(me, &trainer.store, &error) != CAIRN_OK) {
        result->error = error;
    } else {
        take_steps(&trainer, job->steps, result);
        if (cairn_close(trainer.store, &error) != CAIRN_OK && result->error.status == CAIRN_OK)
            result->error = error;
    }
    test_state_free(&trainer.state);
    fault_watch(false);

    CHECK_EQUAL(result->tally.allocations, 0);
    CHECK_EQUAL(result->tally.mappings, 0);
    CHECK_EQUAL(result->tally.threads, 0);
    CHECK_EQUAL(open_descriptors(), descriptors);
}

static _Noreturn void become_rank(struct rank *me, int rank, struct rank_result *shared) {
    /* cmocka's handlers would carry on with the next test, here in the child. */
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < COUNT(fatal); i++) (void)signal(fatal[i], SIG_DFL);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A rank lives for milliseconds, most of which would go to zeroing memory it never uses. */
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    (void)mallopt(M_MMAP_THRESHOLD, 1 << 17);
    alarm(HANG_SECONDS);
    sockets_keep(&me->sockets, rank);
    me->sockets.slow = rank != 0 && rank == me->job->slow_rank;
    me->sockets.keeps_deadlines = me->job->may_time_out;
    me->result = &shared->result;
    test_catch(run_rank, me, &shared->verdict);
    _exit(0);
}

/* ---- In the test's process ------------------------------------------------------------------- */

static void await(pid_t rank, int states) {
    siginfo_t unused;
    CHECK(waitid(P_PID, (id_t)rank, &unused, states | WNOWAIT) == 0);
}

struct running job_start(const struct job *job) {
    struct running running = {.job = job};
    struct rank rank = {.job = job};
    running.results =
        mmap(NULL, RESULTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(running.results != MAP_FAILED);
    sockets_open(&rank.sockets, ranks_of(job));
    for (int i = 0; i < ranks_of(job); i++) {
        running.ranks[i] = fork();
        CHECK(running.ranks[i] >= 0);
        if (running.ranks[i] == 0) become_rank(&rank, i, &running.results[i]);
    }
    sockets_keep(&rank.sockets, -1);
    if (job->fault.kind == FAULT_STOP) await(running.ranks[job->fault.rank], WEXITED | WSTOPPED);
    return running;
}

void job_await_others(const struct running *running) {
    for (int i = 0; i < ranks_of(running->job); i++) {
        if (i != running->job->fault.rank) await(running->ranks[i], WEXITED);
    }
}

/* Fill in how each rank ended, and return whether the fault killed one. */
static bool reap(const struct running *running, int *endings) {
    const struct fault *fault = &running->job->fault;
    pid_t victim = running->ranks[fault->rank];
    if (fault->kind == FAULT_STOP) CHECK(kill(victim, SIGCONT) == 0);
    CHECK(waitpid(victim, &endings[fault->rank], 0) == victim);
    bool killed = fault->kind == FAULT_KILL && endings[fault->rank] == SIGKILL;
    for (int i = 0; i < ranks_of(running->job); i++) {
        if (i == fault->rank) continue;
        if (killed && fault->lasting) CHECK(kill(running->ranks[i], SIGKILL) == 0);
        CHECK(waitpid(running->ranks[i], &endings[i], 0) == running->ranks[i]);
    }
    return killed;
}

static void check_ending(int rank, int ending, bool killed) {
    if (ending == 0 || (killed && ending == SIGKILL)) return;
    if (WIFEXITED(ending)) FAIL("rank %d exited with %d", rank, WEXITSTATUS(ending));
    FAIL("rank %d %s", rank, WTERMSIG(ending) == SIGALRM ? "hung" : strsignal(WTERMSIG(ending)));
}

static void check_same_error(const cairn_error *one, const cairn_error *other) {
    if (one->status == CAIRN_OK && other->status == CAIRN_OK) return;
    CHECK_STRING(one->message, other->message);
    CHECK_EQUAL(one->status, other->status);
    CHECK_EQUAL(one->rank, other->rank);
    CHECK_EQUAL(one->buffers_changed, other->buffers_changed);
}

static void check_agreement(const struct result *one, const struct result *other) {
    check_same_error(&one->error, &other->error);
    for (int i = 0; i < MAX_STEPS; i++) {
        check_same_error(&one->steps[i].error, &other->steps[i].error);
        CHECK_EQUAL(one->steps[i].generation, other->steps[i].generation);
        CHECK_EQUAL(one->steps[i].version, other->steps[i].version);
        CHECK_EQUAL(one->steps[i].fell_back, other->steps[i].fell_back);
        CHECK_EQUAL(one->steps[i].readable, other->steps[i].readable);
    }
}

static void merge(struct result *all, const struct result *one) {
    all->timed_out |= one->error.status == CAIRN_TIMEOUT;
    if (all->error.status == CAIRN_OK) all->error = one->error;
    for (int i = 0; i < MAX_STEPS; i++) {
        if (succeeded(&one->steps[i]) && !(succeeded(&all->steps[i]) && all->steps[i].report[0]))
            all->steps[i] = one->steps[i];
    }
}

struct result job_finish(struct running *running) {
    const struct job *job = running->job;
    const struct rank_result *results = running->results;
    int endings[MAX_RANKS] = {0};
    bool killed = reap(running, endings);
    for (int i = 0; i < ranks_of(job); i++) check_ending(i, endings[i], killed);
    for (int i = 0; i < ranks_of(job); i++) test_raise(&results[i].verdict);

    struct result result = results[job->fault.rank].result;
    result.killed = killed;
    bool cut_off = killed || job->may_time_out;
    for (int i = 0; i < ranks_of(job); i++) {
        if (!cut_off) check_agreement(&results[0].result, &results[i].result);
        merge(&result, &results[i].result);
    }
    CHECK(munmap(running->results, RESULTS_BYTES) == 0);
    return result;
}

struct result job_run(const struct job *job) {
    struct running running = job_start(job);
    return job_finish(&running);
}

struct result job_succeed(const struct job *job) {
    struct result result = job_run(job);
    if (result.error.status == CAIRN_OK) return result;
    int step = 0;
    while (step + 1 < MAX_STEPS && succeeded(&result.steps[step])) step++;
    FAIL("at step %d: %s\n%s", step, result.error.message, result.steps[step].report);
}
