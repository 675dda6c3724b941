/* Built without sanitizers: their runtimes allocate before they can run instrumented code. */
#include "faults/harness/fault.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_LIVE_BLOCKS = 1 << 16 };

static const struct {
    const char *name;
    unsigned traits; /* It strikes calls that have any of these. */
    int error;
} kinds[] = {
    [FAULT_NONE] = {"no fault", 0, 0},
    [FAULT_CALL] = {"failed call", CALL_FILES, EIO},
    [FAULT_READ] = {"failed read", CALL_READS, EIO},
    [FAULT_WRITE] = {"failed write", CALL_CHANGES, EIO},
    [FAULT_SHORT] = {"short transfer", CALL_TRANSFERS, 0},
    [FAULT_FULL_DISK] = {"full disk", CALL_NEEDS_SPACE, ENOSPC},
    [FAULT_ALLOCATION] = {"failed allocation", CALL_ALLOCATES, ENOMEM},
    [FAULT_KILL] = {"kill", CALL_FILES | CALL_COMMUNICATES, 0},
    [FAULT_STOP] = {"stop", CALL_FILES | CALL_COMMUNICATES, 0},
};

static struct fault plan;
static struct tally *tally;
static atomic_bool watching, spared;
static _Thread_local bool ignored = true; /* Until the thread has started. */
static _Thread_local bool dying;
static struct block {
    const void *address;
    size_t size;
} live_blocks[MAX_LIVE_BLOCKS];

/* A mutex would be seen by ThreadSanitizer, and would order the library's threads for it. */
static atomic_flag busy = ATOMIC_FLAG_INIT;

static void lock(void) {
    while (atomic_flag_test_and_set(&busy)) sched_yield();
}

static void unlock(void) {
    atomic_flag_clear(&busy);
}

const char *fault_kind_name(enum fault_kind kind) {
    return kinds[kind].name;
}

void fault_plan(const struct fault *fault, struct tally *counts) {
    plan = *fault;
    tally = counts;
    ignored = false;
}

void fault_watch(bool now) {
    watching = now;
}

void fault_spare(bool now) {
    spared = now;
}

bool fault_ignore_thread(bool now) {
    bool before = ignored;
    ignored = now;
    return before;
}

bool fault_is_watching(void) {
    return watching && !ignored;
}

static bool is_due(const char *function, unsigned traits) {
    if (!fault_is_watching() || spared || !(traits & kinds[plan.kind].traits)) return false;
    lock();
    long call = ++tally->calls;
    for (size_t i = 0; call == plan.nth && function[i] && i + 1 < sizeof tally->struck; i++)
        tally->struck[i] = function[i];
    unlock();
    return plan.nth > 0 && (call == plan.nth || (plan.lasting && call > plan.nth));
}

static bool strike(void) {
    if (plan.kind == FAULT_KILL) (void)raise(SIGKILL);
    if (plan.kind == FAULT_STOP) (void)raise(SIGSTOP);
    if (kinds[plan.kind].error == 0) return false;
    errno = kinds[plan.kind].error;
    return true;
}

bool fault_strikes(const char *function, unsigned traits) {
    return is_due(function, traits) && strike();
}

bool fault_strikes_transfer(const char *function, unsigned traits, size_t *length) {
    if (!is_due(function, traits | CALL_TRANSFERS)) return false;
    dying = plan.kind == FAULT_KILL && !(traits & CALL_READS);
    if (!dying && plan.kind != FAULT_SHORT) return strike();
    *length -= *length / 2;
    return false;
}

void fault_transferred(void) {
    if (dying) (void)raise(SIGKILL);
}

void fault_note_allocated(const void *block, size_t size) {
    if (!block || !fault_is_watching()) return;
    lock();
    if (tally->allocations == MAX_LIVE_BLOCKS) abort();
    live_blocks[tally->allocations++] = (struct block){block, size};
    tally->bytes += size;
    if (tally->bytes > tally->peak_bytes) tally->peak_bytes = tally->bytes;
    unlock();
}

void fault_note_freed(const void *block) {
    if (!block || !tally) return;
    lock();
    long i = tally->allocations;
    while (i > 0 && live_blocks[i - 1].address != block) i--;
    if (i > 0) {
        tally->bytes -= live_blocks[i - 1].size;
        live_blocks[i - 1] = live_blocks[--tally->allocations];
    }
    unlock();
}

static void note(long *count, int change) {
    lock();
    *count += change;
    unlock();
}

void fault_note_mappings(int change) {
    if (fault_is_watching()) note(&tally->mappings, change);
}

/* Also on an ignored thread: a query that the test makes may join a background save's thread. */
void fault_note_threads(int change) {
    if (watching) note(&tally->threads, change);
}
