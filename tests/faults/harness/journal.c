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
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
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

static struct stat status_of(int fd) {
    struct stat status;
    if (fstat(fd, &status) != 0) abort();
    return status;
}

/* A file without a name, such as a memory file, leaves nothing after a loss of power. */
static bool begin_for(int fd) {
    if (!begin()) return false;
    if (status_of(fd).st_nlink > 0) return true;
    fault_ignore_thread(false);
    return false;
}

void journal_write(int fd, uint64_t offset, const void *data, size_t length) {
    if (!begin_for(fd)) return;
    struct entry entry = {
        .kind = ENTRY_WRITE, .inode = status_of(fd).st_ino, .offset = offset, .length = length};
    finish(&entry, data);
}

void journal_file(enum entry_kind kind, int fd) {
    if (!begin_for(fd)) return;
    struct stat status = status_of(fd);
    finish(
        &(struct entry){.kind = kind, .inode = status.st_ino, .offset = (uint64_t)status.st_size},
        NULL);
}

void journal_mark(enum entry_kind kind, uint64_t generation) {
    if (begin()) finish(&(struct entry){.kind = kind, .offset = generation}, NULL);
}
