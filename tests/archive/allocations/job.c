#include "archive/allocations/job.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "archive/allocations/rank.h"

enum { HANG_SECONDS = 60 };

#define REPLIES_BYTES (MAX_RANKS * sizeof(struct rank_reply))

test_text node_directory(char node) {
    return test_format("node%c", node);
}

static double now(void) {
    struct timespec time;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void prepare_child(void) {
    /* cmocka's handlers would carry on with the next test, here in the child. */
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < COUNT(fatal); i++) (void)signal(fatal[i], SIG_DFL);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A rank lives for milliseconds, most of which would go to zeroing huge pages. */
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

void job_launch(struct driven_job *job, const struct job_setup *setup) {
    int ranks = setup->nodes[0] != '\0' ? (int)strlen(setup->nodes) : 1;
    struct sockets sockets = {0};
    *job = (struct driven_job){.replies = mmap(NULL, REPLIES_BYTES, PROT_READ | PROT_WRITE,
                                               MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    CHECK(job->replies != MAP_FAILED);
    sockets_open(&sockets, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        int ends[2];
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
        pid_t process = fork();
        CHECK(process >= 0);
        if (process == 0) {
            prepare_child();
            sockets_keep(&sockets, rank);
            rank_serve(setup, &sockets, ends[1], &job->replies[rank]);
        }
        CHECK(close(ends[1]) == 0);
        job->processes[rank] = process;
        job->channels[rank] = ends[0];
        job->ranks++;
    }
    sockets_keep(&sockets, -1);
}

static void signal_ranks(const struct driven_job *job, int number) {
    for (int rank = 0; rank < job->ranks; rank++) CHECK(kill(job->processes[rank], number) == 0);
}

void job_kill(struct driven_job *job) {
    if (job->ranks == 0) return;
    int crash = 0;
    signal_ranks(job, SIGKILL);
    for (int rank = 0; rank < job->ranks; rank++) {
        int ending = 0;
        CHECK(waitpid(job->processes[rank], &ending, 0) > 0);
        CHECK(close(job->channels[rank]) == 0);
        if (ending != SIGKILL) crash = ending;
    }
    CHECK(munmap(job->replies, REPLIES_BYTES) == 0);
    job->ranks = 0;
    if (crash != 0) FAIL("a rank crashed, with the wait status %#x", crash);
}

/* Whether the rank is in one of these states of waitid(). */
static bool rank_is(const struct driven_job *job, int rank, int states) {
    siginfo_t change = {0};
    CHECK(waitid(P_PID, (id_t)job->processes[rank], &change, states | WNOWAIT) == 0);
    return change.si_pid != 0;
}

static bool any_rank_is(const struct driven_job *job, int states) {
    bool found = false;
    for (int rank = 0; rank < job->ranks; rank++) found |= rank_is(job, rank, states | WNOHANG);
    return found;
}

static void pause_ranks(const struct driven_job *job) {
    signal_ranks(job, SIGSTOP);
    for (int rank = 0; rank < job->ranks; rank++) rank_is(job, rank, WSTOPPED | WEXITED);
}

/* Wait a moment for replies, and return whether all have come. */
static bool collect_replies(struct driven_job *job) {
    struct pollfd channels[MAX_RANKS];
    for (int rank = 0; rank < job->ranks; rank++) {
        channels[rank] = (struct pollfd){job->replied[rank] ? -1 : job->channels[rank], POLLIN, 0};
    }
    (void)poll(channels, (nfds_t)job->ranks, 2);
    bool all = true;
    for (int rank = 0; rank < job->ranks; rank++) {
        char byte = 0;
        if (channels[rank].revents != 0 && read(job->channels[rank], &byte, 1) == 1) {
            job->replied[rank] = true;
            test_raise(&job->replies[rank].checks);
        }
        all &= job->replied[rank];
    }
    return all;
}

static void merge_replies(const struct driven_job *job, struct reply *reply) {
    *reply = job->replies[0].reply;
    reply->seconds = now() - job->started;
    for (int rank = 1; rank < job->ranks; rank++) {
        const struct reply *other = &job->replies[rank].reply;
        if (other->error.status != reply->error.status || other->generation != reply->generation) {
            FAIL("rank 0 got \"%s\" and generation %d, but rank %d got \"%s\" and %d",
                 reply->error.message, reply->generation, rank, other->error.message,
                 other->generation);
        }
        if (reply->warning[0] == '\0')
            memcpy(reply->warning, other->warning, sizeof reply->warning);
    }
}

static void await_reply(struct driven_job *job, struct reply *reply) {
    for (double start = now(); !collect_replies(job);) {
        if (any_rank_is(job, WEXITED)) {
            job_kill(job);
            *reply = (struct reply){.ending = REPLY_KILLED};
            return;
        }
        if (any_rank_is(job, WSTOPPED | WEXITED) && !any_rank_is(job, WEXITED)) {
            pause_ranks(job);
            *reply = (struct reply){.ending = REPLY_PAUSED};
            return;
        }
        if (now() - start > HANG_SECONDS) FAIL("the job hangs");
    }
    merge_replies(job, reply);
}

void job_command(struct driven_job *job, const struct command *command, struct reply *reply) {
    job->started = now();
    for (int rank = 0; rank < job->ranks; rank++) {
        job->replied[rank] = false;
        /* This fails if a fault has killed the rank, which await_reply() finds out. */
        (void)send(job->channels[rank], command, sizeof *command, MSG_NOSIGNAL);
    }
    await_reply(job, reply);
}

void job_wake(struct driven_job *job, struct reply *reply) {
    signal_ranks(job, SIGCONT);
    await_reply(job, reply);
}
