/* One planned fault in this process. interpose.c reports every call to the C library here, those
 * that LMDB makes too, and obeys the verdict. Nothing is counted or failed unless `watching`. */
#ifndef TESTS_FAULTS_FAULT_H
#define TESTS_FAULTS_FAULT_H

#include <stdbool.h>
#include <stddef.h>

enum fault_kind {
    FAULT_NONE,
    FAULT_CALL,       /* A file-system call fails. */
    FAULT_READ,       /* A read fails. */
    FAULT_WRITE,      /* A call that changes or syncs something fails. */
    FAULT_SHORT,      /* A read or write moves only half of its bytes. */
    FAULT_FULL_DISK,  /* A call that needs space fails with ENOSPC. */
    FAULT_ALLOCATION, /* Memory, an anonymous mapping or a thread is refused. */
    FAULT_KILL,       /* SIGKILL, before a file-system call or a message, or halfway in a write. */
    FAULT_STOP        /* SIGSTOP, before a file-system call or a message. */
};

struct fault {
    enum fault_kind kind;
    int rank;     /* Whose process it strikes. */
    long nth;     /* Which of the calls that `kind` applies to, from 1. With 0 they are counted. */
    bool lasting; /* All later ones fail too. */
};

/* What became of a fault, and of the process's resources. */
struct tally {
    long calls;       /* That the fault could have struck. */
    char struck[24];  /* The function that it first struck, or "". */
    long allocations; /* This and the next two were taken while watching and not given back. */
    long mappings;
    long threads;
    size_t bytes; /* In those allocations. */
    size_t peak_bytes;
};

/* What a call does. */
enum {
    CALL_FILES = 1,
    CALL_READS = 2,
    CALL_TRANSFERS = 4,
    CALL_NEEDS_SPACE = 8,
    CALL_ALLOCATES = 16,
    CALL_COMMUNICATES = 32,
    CALL_CHANGES = 64
};

/* `counts` is kept up to date, so that it outlives a kill if it lies in shared memory. */
void fault_plan(const struct fault *fault, struct tally *counts);

/* Only allocations and calls made while watching are the library's.
 * A spared process is still watched for leaks. */
void fault_watch(bool now);
void fault_spare(bool now);

/* Leave this thread's calls alone, while the C library works for the test itself. Returns the
 * previous setting. */
bool fault_ignore_thread(bool now);
bool fault_is_watching(void);

/* Whether the call must fail, with errno set. May not return. */
bool fault_strikes(const char *function, unsigned traits);

/* Likewise for a transfer, whose length may be cut. Call fault_transferred() after a write. */
bool fault_strikes_transfer(const char *function, unsigned traits, size_t *length);
void fault_transferred(void);

void fault_note_allocated(const void *block, size_t size);
void fault_note_freed(const void *block);
void fault_note_mappings(int change);
void fault_note_threads(int change);

const char *fault_kind_name(enum fault_kind kind);

#endif
