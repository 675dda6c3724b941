/* The archive of a simulated run, and its outages. Only this module knows that the archive is a
 * directory, so another kind of archive needs only another archive.c. */
#ifndef TESTS_ARCHIVE_ALLOCATIONS_ARCHIVE_H
#define TESTS_ARCHIVE_ALLOCATIONS_ARCHIVE_H

enum archive_state {
    ARCHIVE_UP,
    ARCHIVE_FAILING, /* Every access gives an error. */
    ARCHIVE_MISSING  /* It seems not to exist, as when its file system is not mounted. */
};

/* Make a place for a new archive, which is up and has no store in it. */
void archive_begin(void);

/* For cairn_options.archive, and for cairn_open(). */
const char *archive_address(void);

/* Takes effect at once, for running jobs too. Fails the test if a job has created a new archive
 * in place of a missing one. */
void archive_set_state(enum archive_state state);
enum archive_state archive_state(void);

#endif
