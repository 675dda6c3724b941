/* A quirk is something that a shared file system is known to do and a local one does not. quirks.c
 * defines the C library's file functions again, so that Cairn meets those that are set here.
 *
 * Set them only while no rank is in a call. */
#ifndef TESTS_MOUNTS_QUIRKS_H
#define TESTS_MOUNTS_QUIRKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum locks {
    LOCKS_WORK,
    LOCKS_ARE_LOCAL,       /* Every one is granted. */
    LOCKS_ARE_REFUSED,     /* ENOSYS. */
    LOCKS_ARE_HELD_VIA_SMB /* Another host holds them all, and F_GETLK sets only l_type. */
};

struct quirks {
    enum locks locks;
    /* Paths that contain this have another device number, as on a second mount. */
    const char *second_mount;
    /* Paths that contain this seem absent, until the folder above is opened. */
    const char *cached_absent;

    /* At this call of pread() or fstat() on a store's file, counting from 1, the descriptor goes
     * bad: it gives `stale_error` until it is closed or replaced. */
    long stale_at;
    int stale_error;
    bool stays_stale; /* So does every descriptor after that. */

    /* Bytes that can be written to segments. The write that passes it is cut short, and the next
     * gives EDQUOT. With `quota_at_sync`, writes succeed and the sync gives it. */
    uint64_t quota;
    bool quota_at_sync;

    bool refuses_mappings;
    bool refuses_direct_io;
    bool lacks_noreplace;
    bool lacks_links;

    atomic_long reads; /* The calls that `stale_at` counts. */
    atomic_long met;   /* How often a quirk has changed what a call did. */
};

extern struct quirks quirks;

#endif
