#include "volume/directory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "volume/direct_io.h"
#include "volume/io.h"
#include "volume/lookup.h"

#define DRAFT_SUFFIX ".tmp"
enum { RANDOM_DIGITS = 16, MOST_REOPENINGS = 3 };

/* O_NONBLOCK, or a named pipe in a file's place would block the call for ever. */
enum { TO_READ = O_RDONLY | O_NONBLOCK };

struct directory_file {
    struct volume_file base;
    int fd;
    bool is_draft;
    struct direct_io *direct;
    char path[]; /* For a draft, its own path and not the one that it is to get. */
};

static const struct directory_file *as_own(const struct volume_file *file) {
    return (const struct directory_file *)file;
}

/* A medium that cannot give the bytes is damage like any other: another copy may be sound. An NFS
 * client can go on opening a file that another host has removed, with a stale handle each time. */
static cairn_status fail_read(cairn_error *error, int code, const char *path) {
    if (code == ENOENT || (code == ESTALE && lookup_was_removed(path)))
        return fail(error, CAIRN_NOT_FOUND, "%s is missing", path);
    if (code == ENODATA) return fail(error, CAIRN_DAMAGED, "%s is damaged: it is cut short", path);
    error_set_system(error, code, "cannot read %s", path);
    if (code == EIO || code == EBADMSG || code == EUCLEAN || code == EISDIR) {
        error->status = CAIRN_DAMAGED;
    }
    return error_status(error);
}

/* Where locks are false, a job that starts takes another's drafts for those of a killed one. */
static cairn_status check_write(const struct volume_file *draft, int code, cairn_error *error) {
    if (code == 0) return CAIRN_OK;
    if ((code == ENOENT || code == ESTALE) && lookup_was_removed(as_own(draft)->path))
        return fail(error, CAIRN_BUSY, "another writer has removed %s", draft->name);
    return fail_system(error, code, "cannot write %s", draft->name);
}

/* Returns 0 or an errno value. */
static int open_path(const struct volume *volume, const char *path, int flags,
                     struct volume_file **file) {
    size_t size = strlen(path) + 1;
    struct directory_file *own = calloc(1, sizeof *own + size);
    if (own == NULL) return ENOMEM;
    own->base = (struct volume_file){volume->type, memcpy(own->path, path, size)};
    own->is_draft = (flags & O_CREAT) != 0;
    int code = lookup_open(path, flags, &own->fd);
    if (code != 0) {
        free(own);
        return code;
    }
    own->direct = direct_io_new(own->fd);
    if (own->direct == NULL) {
        directory_close_file(&own->base);
        return ENOMEM;
    }
    *file = &own->base;
    return 0;
}

cairn_status directory_open_file(const struct volume *volume, const char *name,
                                 struct volume_file **file, cairn_error *error) {
    struct file_address path = volume_file_address(volume->address, name);
    int code = open_path(volume, path.text, TO_READ, file);
    return code == 0 ? CAIRN_OK : fail_read(error, code, path.text);
}

void directory_close_file(struct volume_file *file) {
    direct_io_free(as_own(file)->direct);
    (void)close(as_own(file)->fd);
    if (as_own(file)->is_draft) (void)unlink(as_own(file)->path);
    free(file);
}

/* On a shared file system these errors may describe the descriptor and not the data: the server has
 * restarted or dropped a lease, or another host has replaced or deleted the file. If so, open the
 * file again, and return whether to repeat the call. The descriptor keeps its number, since other
 * threads are using it. A draft is not reopened, since its unflushed writes may be lost. */
static bool recover(const struct directory_file *own, int attempt, int *code) {
    bool is_suspect = *code == ESTALE || *code == ENOENT || (*code == EIO && attempt == 0);
    if (!is_suspect || own->is_draft || attempt == MOST_REOPENINGS) return false;
    int fd = -1;
    *code = lookup_open(own->path, TO_READ, &fd);
    if (*code != 0) return false;
    if (dup3(fd, own->fd, O_CLOEXEC) < 0) *code = errno;
    (void)close(fd);
    return *code == 0;
}

static cairn_status check_read(const struct directory_file *own, int code, cairn_error *error) {
    if ((code == ENOENT || code == ESTALE) && own->is_draft)
        return check_write(&own->base, code, error);
    return code == 0 ? CAIRN_OK : fail_read(error, code, own->path);
}

cairn_status directory_file_size(const struct volume_file *file, uint64_t *size,
                                 cairn_error *error) {
    struct stat status = {0};
    /* A draft may have space allocated beyond its data. */
    int code = direct_io_end_writing(as_own(file)->direct);
    if (code != 0) return check_write(file, code, error);
    int attempt = 0;
    do {
        code = fstat(as_own(file)->fd, &status) == 0 ? 0 : errno;
    } while (recover(as_own(file), attempt++, &code));
    if (code == 0) *size = (uint64_t)status.st_size;
    return check_read(as_own(file), code, error);
}

cairn_status directory_read(const struct volume_file *file, uint64_t offset, void *data,
                            size_t size, cairn_error *error) {
    int code = 0;
    int attempt = 0;
    do {
        code = read_at(as_own(file)->fd, data, size, offset);
    } while (recover(as_own(file), attempt++, &code));
    return check_read(as_own(file), code, error);
}

void directory_hint(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                    uint64_t size) {
    int fd = as_own(file)->fd;
    switch (hint) {
    case HINT_SEQUENTIAL:
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
        break;
    case HINT_RANDOM:
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
        break;
    case HINT_WILL_READ: /* Readers keep enough requests in flight for a disk. */
        break;
    case HINT_EVICT:
        (void)posix_fadvise(fd, (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED);
        break;
    case HINT_WRITE_BACK:
        start_write_back(fd, offset, size);
        break;
    case HINT_LARGE_DRAFT:
        direct_io_begin_writing(as_own(file)->direct, size);
        break;
    }
}

cairn_status directory_read_direct(const struct volume_file *file, uint64_t offset, void *data,
                                   size_t size, cairn_error *error) {
    int code = 0;
    int attempt = 0;
    do {
        code = direct_io_read(as_own(file)->direct, data, size, offset);
    } while (recover(as_own(file), attempt++, &code));
    return check_read(as_own(file), code, error);
}

bool directory_is_cached(const struct volume_file *file, uint64_t offset) {
    return direct_io_is_cached(as_own(file)->direct, offset);
}

size_t directory_draft_stem(const char *name) {
    size_t length = strlen(name);
    size_t suffix = strlen(DRAFT_SUFFIX);
    if (length <= suffix || strcmp(name + length - suffix, DRAFT_SUFFIX) != 0) return 0;
    length -= suffix;
    /* The drafts that release 0.1.0 left have no random part. */
    const char *dot = memrchr(name, '.', length);
    bool has_random = dot != NULL && strspn(dot + 1, "0123456789abcdef") == RANDOM_DIGITS;
    return has_random ? (size_t)(dot - name) : length;
}

/* Returns 0 or an errno value. */
static int make_folder_of(char *path) {
    char *slash = strrchr(path, '/');
    *slash = '\0';
    int code = mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
    *slash = '/';
    return code;
}

cairn_status directory_begin_draft(struct volume *volume, const char *name,
                                   struct volume_file **draft, cairn_error *error) {
    char draft_name[NAME_MAX + 1];
    (void)snprintf(draft_name, sizeof draft_name, "%s.%0*" PRIx64 DRAFT_SUFFIX, name, RANDOM_DIGITS,
                   random_id());
    struct file_address path = volume_file_address(volume->address, draft_name);
    int code = open_path(volume, path.text, O_RDWR | O_CREAT | O_EXCL, draft);
    if (code == ENOENT && strchr(name, '/') != NULL) {
        code = make_folder_of(path.text);
        if (code == 0) code = open_path(volume, path.text, O_RDWR | O_CREAT | O_EXCL, draft);
    }
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot write %s", path.text);
}

cairn_status directory_write(struct volume_file *draft, uint64_t offset, const void *data,
                             size_t size, cairn_error *error) {
    return check_write(draft, direct_io_write(as_own(draft)->direct, data, size, offset), error);
}

cairn_status directory_flush(struct volume_file *draft, cairn_error *error) {
    int code = direct_io_end_writing(as_own(draft)->direct);
    if (code == 0 && fdatasync(as_own(draft)->fd) != 0) code = errno;
    return check_write(draft, code, error);
}

/* Returns 0 or an errno value. NFS and many FUSE file systems lack RENAME_NOREPLACE, and others
 * lack hard links. With either, the server decides who wins. */
static int rename_if_absent(const char *from, const char *to) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
    if (errno != EINVAL && errno != ENOSYS) return errno;
    if (link(from, to) != 0) return errno == EPERM || errno == ENOSYS ? EOPNOTSUPP : errno;
    (void)unlink(from);
    return 0;
}

cairn_status directory_publish(struct volume_file *draft, enum publish_mode mode,
                               cairn_error *error) {
    struct directory_file *own = (struct directory_file *)draft;
    struct file_address path;
    (void)snprintf(path.text, sizeof path.text, "%.*s", (int)directory_draft_stem(own->path),
                   own->path);
    int code = mode == PUBLISH_IF_ABSENT           ? rename_if_absent(own->path, path.text)
               : rename(own->path, path.text) == 0 ? 0
                                                   : errno;
    if (code == EEXIST) return fail(error, CAIRN_CONFLICT, "%s already exists", path.text);
    if (code == EOPNOTSUPP && mode == PUBLISH_IF_ABSENT) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "cannot write %s safely: its file system has neither hard links nor "
                    "RENAME_NOREPLACE; if it is a mounted bucket, name that by its s3:// URL",
                    path.text);
    }
    if (code == ENOENT || code == ESTALE) return check_write(draft, code, error);
    if (code != 0) return fail_system(error, code, "cannot write %s", path.text);
    own->is_draft = false;
    own->path[strlen(path.text)] = '\0';
    return CAIRN_OK;
}
