/* A record of every change that jobs make to the file system, in an order that respects their
 * messages. power.h rebuilds from it what a loss of power could leave. */
#ifndef TESTS_FAULTS_JOURNAL_H
#define TESTS_FAULTS_JOURNAL_H

#include <stddef.h>
#include <stdint.h>

enum { JOURNAL_PATH = 256 };

enum entry_kind {
    ENTRY_MKDIR,
    ENTRY_CREATE,
    ENTRY_RENAME,
    ENTRY_UNLINK,
    ENTRY_WRITE,
    ENTRY_RESIZE, /* To `offset` bytes. */
    ENTRY_SYNC,
    ENTRY_BEGUN, /* A rank began to make the state of generation `offset` the head... */
    ENTRY_DONE   /* ...and was told that it had. */
};

/* In the file, `length` bytes of data follow, padded to a multiple of 8. */
struct entry {
    uint64_t kind;
    uint64_t inode;
    uint64_t parent; /* For a change of names, the inode of the directory that holds them. */
    uint64_t offset;
    uint64_t length;
    char path[JOURNAL_PATH];
    char old_path[JOURNAL_PATH];
};

/* Append this process's changes to that file from now on. */
void journal_start(const char *path);

/* Each is called once the change is made, and does nothing unless the library is being watched. */
void journal_name(enum entry_kind kind, const char *path, const char *old_path);
void journal_write(int fd, uint64_t offset, const void *data, size_t length);
void journal_file(enum entry_kind kind, int fd);
void journal_mark(enum entry_kind kind, uint64_t generation);

#endif
