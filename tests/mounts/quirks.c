#undef _FORTIFY_SOURCE

#include "mounts/quirks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(*-parameter-name,performance-no-int-to-ptr) */
#pragma GCC visibility push(default)

enum { MOST_DESCRIPTORS = 4096 };

struct quirks quirks;
static atomic_bool is_stale[MOST_DESCRIPTORS];

static int refuse(int code) {
    quirks.met++;
    errno = code;
    return -1;
}

static bool is_open_on(int fd, const char *part) {
    char link[32];
    char path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, part) != NULL;
}

static bool is_store_file(int fd) {
    return is_open_on(fd, "/cairn-test-");
}

/* ---- Locks ----------------------------------------------------------------------------------- */

int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    struct flock *range = va_arg(arguments, struct flock *);
    va_end(arguments);
    if (quirks.locks == LOCKS_WORK || (command != F_SETLK && command != F_GETLK))
        return (int)syscall(SYS_fcntl, fd, command, range);
    if (quirks.locks == LOCKS_ARE_REFUSED) return refuse(ENOSYS);
    if (quirks.locks == LOCKS_ARE_HELD_VIA_SMB && command == F_SETLK) return refuse(EACCES);
    range->l_type = quirks.locks == LOCKS_ARE_LOCAL && command == F_GETLK ? F_UNLCK : F_WRLCK;
    return 0;
}

/* ---- Names ----------------------------------------------------------------------------------- */

static bool seems_absent(const char *path) {
    return quirks.cached_absent != NULL && strstr(path, quirks.cached_absent) != NULL;
}

static int look_up(const char *path, struct stat *status, int flags) {
    if (seems_absent(path)) return refuse(ENOENT);
    int result = fstatat(AT_FDCWD, path, status, flags);
    if (result == 0 && quirks.second_mount != NULL && strstr(path, quirks.second_mount) != NULL) {
        status->st_dev++;
        quirks.met++;
    }
    return result;
}

int stat(const char *path, struct stat *status) {
    return look_up(path, status, 0);
}

int lstat(const char *path, struct stat *status) {
    return look_up(path, status, AT_SYMLINK_NOFOLLOW);
}

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (seems_absent(path)) return refuse(ENOENT);
    if (quirks.refuses_direct_io && (flags & O_DIRECT)) return refuse(EINVAL);
    int fd = openat(AT_FDCWD, path, flags, mode);
    if (fd >= 0 && (flags & O_DIRECTORY) && quirks.cached_absent != NULL &&
        faccessat(fd, quirks.cached_absent + 1, F_OK, 0) == 0) {
        quirks.cached_absent = NULL;
    }
    if (fd >= 0 && fd < MOST_DESCRIPTORS) is_stale[fd] = false;
    return fd;
}

DIR *opendir(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? fdopendir(fd) : NULL;
}

int renameat2(int old_folder, const char *old_path, int folder, const char *path, unsigned flags) {
    if (quirks.lacks_noreplace) return refuse(EINVAL);
    return (int)syscall(SYS_renameat2, old_folder, old_path, folder, path, flags);
}

int link(const char *old_path, const char *path) {
    return quirks.lacks_links ? refuse(EPERM) : linkat(AT_FDCWD, old_path, AT_FDCWD, path, 0);
}

/* ---- Descriptors ----------------------------------------------------------------------------- */

static bool has_gone_stale(int fd) {
    if (quirks.stale_error == 0 || fd >= MOST_DESCRIPTORS || !is_store_file(fd)) return false;
    long nth = ++quirks.reads;
    if (nth == quirks.stale_at || (nth > quirks.stale_at && quirks.stays_stale))
        is_stale[fd] = true;
    return is_stale[fd];
}

ssize_t pread(int fd, void *data, size_t size, off_t offset) {
    if (has_gone_stale(fd)) return refuse(quirks.stale_error);
    return syscall(SYS_pread64, fd, data, size, offset);
}

int fstat(int fd, struct stat *status) {
    if (has_gone_stale(fd)) return refuse(quirks.stale_error);
    return fstatat(fd, "", status, AT_EMPTY_PATH);
}

int dup3(int from, int to, int flags) {
    if (to < MOST_DESCRIPTORS) is_stale[to] = false;
    return (int)syscall(SYS_dup3, from, to, flags);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (fd >= 0 && quirks.refuses_mappings && is_store_file(fd)) {
        (void)refuse(ENODEV);
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

/* ---- Space ----------------------------------------------------------------------------------- */

static bool is_under_quota(int fd) {
    return quirks.quota > 0 && is_open_on(fd, ".chunks");
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    if (is_under_quota(fd) && !quirks.quota_at_sync && (uint64_t)offset + size > quirks.quota) {
        if ((uint64_t)offset >= quirks.quota) return refuse(EDQUOT);
        size = quirks.quota - (uint64_t)offset;
    }
    return syscall(SYS_pwrite64, fd, data, size, offset);
}

int fdatasync(int fd) {
    if (is_under_quota(fd) && quirks.quota_at_sync) return refuse(EDQUOT);
    return (int)syscall(SYS_fdatasync, fd);
}

#pragma GCC visibility pop
/* NOLINTEND(*-parameter-name,performance-no-int-to-ptr) */
