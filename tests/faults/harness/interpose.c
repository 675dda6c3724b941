/* The C library's file and memory functions, defined again in the test program so that the
 * dynamic linker binds Cairn and LMDB to these. Each asks fault.h whether to fail, calls the real
 * one (a sanitizer's, if there is one) and tells journal.h what changed.
 *
 * Built without sanitizers, for the reason given in fault.c. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "faults/harness/fault.h"
#include "faults/harness/journal.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#pragma GCC visibility push(default)
/* The C library's own parameter names, and those of its allocator, are reserved ones. */
/* NOLINTBEGIN(*-parameter-name,*-reserved-identifier,cert-dcl*) */

enum { FILES = CALL_FILES, CHANGES = FILES | CALL_CHANGES, GROWS = CHANGES | CALL_NEEDS_SPACE };

static void *find(void **cache, const char *sanitizer_name, const char *name) {
    if (*cache) return *cache;
    bool before = fault_ignore_thread(true);
    void *function = dlsym(RTLD_DEFAULT, sanitizer_name);
    *cache = function ? function : dlsym(RTLD_NEXT, name);
    fault_ignore_thread(before);
    return *cache;
}

#define REAL(name)                                                       \
    (__extension__({                                                     \
        static void *cache;                                              \
        (__typeof__(name) *)find(&cache, "__interceptor_" #name, #name); \
    }))

/* Programs built for large files call the same function under a second name. */
#define ALSO_64(name) __asm__(".globl " #name "64\n.set " #name "64, " #name)

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Bound at link time, because dlsym() itself may allocate. */
__attribute__((weak)) __typeof__(malloc) __interceptor_malloc;
__attribute__((weak)) __typeof__(calloc) __interceptor_calloc;
__attribute__((weak)) __typeof__(realloc) __interceptor_realloc;
__attribute__((weak)) __typeof__(free) __interceptor_free;
__typeof__(malloc) __libc_malloc;
__typeof__(calloc) __libc_calloc;
__typeof__(realloc) __libc_realloc;
__typeof__(free) __libc_free;
#define ALLOCATOR(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

static void *noted(void *block, size_t size) {
    fault_note_allocated(block, size);
    return block;
}

void *malloc(size_t size) {
    return fault_strikes(__func__, CALL_ALLOCATES) ? NULL : noted(ALLOCATOR(malloc)(size), size);
}

void *calloc(size_t count, size_t size) {
    if (fault_strikes(__func__, CALL_ALLOCATES)) return NULL;
    return noted(ALLOCATOR(calloc)(count, size), count * size);
}

void *realloc(void *block, size_t size) {
    if (fault_strikes(__func__, CALL_ALLOCATES)) return NULL;
    fault_note_freed(block);
    return noted(ALLOCATOR(realloc)(block, size), size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    if (fault_strikes(__func__, CALL_ALLOCATES)) return NULL;
    return noted(REAL(aligned_alloc)(alignment, size), size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    if (fault_strikes(__func__, CALL_ALLOCATES)) return ENOMEM;
    int code = REAL(posix_memalign)(block, alignment, size);
    if (code == 0) noted(*block, size);
    return code;
}

/* A sanitizer's strdup() would bypass malloc(). */
char *strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void free(void *block) {
    fault_note_freed(block);
    ALLOCATOR(free)(block);
}

void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
    if (fault_strikes(__func__, fd < 0 ? CALL_ALLOCATES : FILES)) return MAP_FAILED;
    void *map = REAL(mmap)(address, length, protection, flags, fd, offset);
    if (map != MAP_FAILED) fault_note_mappings(1);
    return map;
}
ALSO_64(mmap);

int munmap(void *address, size_t length) {
    fault_note_mappings(-1);
    return REAL(munmap)(address, length);
}

struct thread_start {
    void *(*run)(void *);
    void *argument;
};

/* Before this, a sanitizer allocates for the new thread, and would not survive a failure. */
static void *start_thread(void *context) {
    struct thread_start start = *(struct thread_start *)context;
    ALLOCATOR(free)(context);
    fault_ignore_thread(false);
    return start.run(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
    if (fault_strikes(__func__, CALL_ALLOCATES)) return EAGAIN;
    struct thread_start *start = ALLOCATOR(malloc)(sizeof *start);
    if (start == NULL) return EAGAIN;
    *start = (struct thread_start){run, argument};
    /* The C library keeps what it allocates for a thread, to use it for the next. */
    bool before = fault_ignore_thread(true);
    int code = REAL(pthread_create)(thread, attributes, start_thread, start);
    fault_ignore_thread(before);
    if (code == 0) fault_note_threads(1);
    if (code != 0) ALLOCATOR(free)(start);
    return code;
}

int pthread_join(pthread_t thread, void **result) {
    fault_note_threads(-1);
    return REAL(pthread_join)(thread, result);
}

/* ---- Calls that change nothing --------------------------------------------------------------- */

#define UNLESS_STRUCK(name, failure, ...) \
    (fault_strikes(#name, FILES) ? (failure) : REAL(name)(__VA_ARGS__))

int stat(const char *path, struct stat *status) {
    return UNLESS_STRUCK(stat, -1, path, status);
}
ALSO_64(stat);

int fstat(int fd, struct stat *status) {
    return UNLESS_STRUCK(fstat, -1, fd, status);
}
ALSO_64(fstat);

int statvfs(const char *path, struct statvfs *status) {
    return UNLESS_STRUCK(statvfs, -1, path, status);
}
ALSO_64(statvfs);

int fstatvfs(int fd, struct statvfs *status) {
    return UNLESS_STRUCK(fstatvfs, -1, fd, status);
}
ALSO_64(fstatvfs);

int fstatfs(int fd, struct statfs *status) {
    return UNLESS_STRUCK(fstatfs, -1, fd, status);
}
ALSO_64(fstatfs);

DIR *opendir(const char *path) {
    return UNLESS_STRUCK(opendir, NULL, path);
}

struct dirent *readdir(DIR *directory) {
    return UNLESS_STRUCK(readdir, NULL, directory);
}
ALSO_64(readdir);

off_t lseek(int fd, off_t offset, int whence) {
    return UNLESS_STRUCK(lseek, -1, fd, offset, whence);
}
ALSO_64(lseek);

int madvise(void *address, size_t length, int advice) {
    return UNLESS_STRUCK(madvise, -1, address, length, advice);
}

int mincore(void *address, size_t length, unsigned char *resident) {
    return UNLESS_STRUCK(mincore, -1, address, length, resident);
}

int memfd_create(const char *name, unsigned flags) {
    return UNLESS_STRUCK(memfd_create, -1, name, flags);
}

int posix_fadvise(int fd, off_t offset, off_t length, int advice) {
    return UNLESS_STRUCK(posix_fadvise, errno, fd, offset, length, advice);
}
ALSO_64(posix_fadvise);

/* It promises nothing about durability, so the journal does not hear of it. */
int sync_file_range(int fd, off64_t offset, off64_t length, unsigned flags) {
    return UNLESS_STRUCK(sync_file_range, -1, fd, offset, length, flags);
}

int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return UNLESS_STRUCK(fcntl, -1, fd, command, argument);
}
ALSO_64(fcntl);

/* On Linux the descriptor is gone even when close() fails. */
int close(int fd) {
    int result = REAL(close)(fd);
    return fault_strikes(__func__, FILES) ? -1 : result;
}

ssize_t pread(int fd, void *data, size_t length, off_t offset) {
    if (fault_strikes_transfer(__func__, FILES | CALL_READS, &length)) return -1;
    return REAL(pread)(fd, data, length, offset);
}
ALSO_64(pread);

/* ---- Calls that change files ----------------------------------------------------------------- */

#define CHANGE(name, ...) (fault_strikes(#name, CHANGES) ? -1 : REAL(name)(__VA_ARGS__))

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    bool creates = (flags & O_CREAT) && access(path, F_OK) != 0;
    if (fault_strikes(__func__, creates ? GROWS : FILES)) return -1;
    int fd = REAL(open)(path, flags, mode);
    if (fd >= 0 && creates) journal_name(ENTRY_CREATE, path, NULL);
    if (fd >= 0 && !creates && (flags & O_TRUNC)) journal_file(ENTRY_RESIZE, fd);
    return fd;
}
ALSO_64(open);

ssize_t pwrite(int fd, const void *data, size_t length, off_t offset) {
    if (fault_strikes_transfer(__func__, GROWS, &length)) return -1;
    ssize_t written = REAL(pwrite)(fd, data, length, offset);
    if (written > 0) journal_write(fd, (uint64_t)offset, data, (size_t)written);
    fault_transferred();
    return written;
}
ALSO_64(pwrite);

/* Part by part, so that it can be cut short. */
static ssize_t write_parts(int fd, const struct iovec *parts, size_t length) {
    size_t done = 0;
    for (const struct iovec *part = parts; done < length; part++) {
        size_t wanted = part->iov_len < length - done ? part->iov_len : length - done;
        off_t offset = REAL(lseek)(fd, 0, SEEK_CUR);
        ssize_t written = write(fd, part->iov_base, wanted);
        if (written < 0) return done > 0 ? (ssize_t)done : -1;
        journal_write(fd, (uint64_t)offset, part->iov_base, (size_t)written);
        done += (size_t)written;
        if ((size_t)written < wanted) break;
    }
    return (ssize_t)done;
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    if (!fault_is_watching()) return REAL(writev)(fd, parts, count);
    size_t length = 0;
    for (int i = 0; i < count; i++) length += parts[i].iov_len;
    if (fault_strikes_transfer(__func__, GROWS, &length)) return -1;
    ssize_t written = write_parts(fd, parts, length);
    fault_transferred();
    return written;
}

static int noted_file(int result, enum entry_kind kind, int fd) {
    if (result == 0) journal_file(kind, fd);
    return result;
}

int posix_fallocate(int fd, off_t offset, off_t length) {
    if (fault_strikes(__func__, GROWS)) return errno;
    return noted_file(REAL(posix_fallocate)(fd, offset, length), ENTRY_RESIZE, fd);
}
ALSO_64(posix_fallocate);

int fallocate(int fd, int mode, off_t offset, off_t length) {
    if (fault_strikes(__func__, GROWS)) return -1;
    return noted_file(REAL(fallocate)(fd, mode, offset, length), ENTRY_RESIZE, fd);
}
ALSO_64(fallocate);

int ftruncate(int fd, off_t length) {
    return noted_file(CHANGE(ftruncate, fd, length), ENTRY_RESIZE, fd);
}
ALSO_64(ftruncate);

int fsync(int fd) {
    return noted_file(CHANGE(fsync, fd), ENTRY_SYNC, fd);
}

int fdatasync(int fd) {
    return noted_file(CHANGE(fdatasync, fd), ENTRY_SYNC, fd);
}

static int noted_name(int result, enum entry_kind kind, const char *path, const char *old_path) {
    if (result == 0) journal_name(kind, path, old_path);
    return result;
}

int mkdir(const char *path, mode_t mode) {
    if (fault_strikes(__func__, access(path, F_OK) != 0 ? GROWS : FILES)) return -1;
    return noted_name(REAL(mkdir)(path, mode), ENTRY_MKDIR, path, NULL);
}

int rename(const char *old_path, const char *path) {
    return noted_name(CHANGE(rename, old_path, path), ENTRY_RENAME, path, old_path);
}

int renameat2(int old_folder, const char *old_path, int folder, const char *path, unsigned flags) {
    return noted_name(CHANGE(renameat2, old_folder, old_path, folder, path, flags), ENTRY_RENAME,
                      path, old_path);
}

int unlink(const char *path) {
    return noted_name(CHANGE(unlink, path), ENTRY_UNLINK, path, NULL);
}

/* NOLINTEND(*-parameter-name,*-reserved-identifier,cert-dcl*) */
#pragma GCC visibility pop
