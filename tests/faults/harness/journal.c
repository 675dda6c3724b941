#include "faults/harness/journal.h"

#include "faults/harness/fault.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int journal = -1;

void journal_start(const char *path) {
    journal = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (journal < 0) abort();
}

/* While this is true, the thread's own calls are neither recorded nor failed. */
static bool begin(void) {
    return journal >= 0 && fault_is_watching() && !fault_ignore_thread(true);
}

/* One appending write, so that the entries of several processes never interleave. */
static void finish(struct entry *entry, const void *data) {
    static char zeros[8];
    struct iovec parts[] = {
        {entry, sizeof *entry}, {(void *)data, entry->length}, {zeros, -entry->length % 8}};
    size_t total = parts[0].iov_len + parts[1].iov_len + parts[2].iov_len;
    if (writev(journal, parts, 3) != (ssize_t)total) abort();
    fault_ignore_thread(false);
}

static void copy_path(char *to, const char *path) {
    if (snprintf(to, JOURNAL_PATH, "%s", path) >= JOURNAL_PATH) abort();
}

static uint64_t inode_at(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? facts.st_ino : 0;
}

void journal_name(enum entry_kind kind, const char *path, const char *old_path) {
    if (!begin()) return;
    struct entry entry = {.kind = kind, .inode = inode_at(path)};
    char parent[JOURNAL_PATH];
    copy_path(parent, path);
    entry.parent = inode_at(dirname(parent));
    copy_path(entry.path, path);
    if (old_path) copy_path(entry.old_path, old_path);
    finish(&entry, NULL);
}

static struct stat facts_of(int fd) {
    struct stat facts;
    if (fstat(fd, &facts) != 0) abort();
    return facts;
}

void journal_write(int fd, uint64_t offset, const void *data, size_t length) {
    if (!begin()) return;
    struct entry entry = {
        .kind = ENTRY_WRITE, .inode = facts_of(fd).st_ino, .offset = offset, .length = length};
    finish(&entry, data);
}

void journal_file(enum entry_kind kind, int fd) {
    if (!begin()) return;
    struct stat facts = facts_of(fd);
    finish(&(struct entry){.kind = kind, .inode = facts.st_ino, .offset = (uint64_t)facts.st_size},
           NULL);
}

void journal_mark(enum entry_kind kind, uint64_t generation) {
    if (begin()) finish(&(struct entry){.kind = kind, .offset = generation}, NULL);
}
