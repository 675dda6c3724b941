#include "volume/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/numbers.h"

#define RESERVE_NAME "cairn.reserve"
#define TEMPORARY ".tmp"

static struct path join(const char *directory, const char *name, const char *suffix) {
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s%s", directory, name, suffix) >= PATH_MAX) {
        path.text[0] = '\0';
    }
    return path;
}

struct path path_in(const char *directory, const char *name) {
    return join(directory, name, "");
}

struct path path_of(const char *directory, struct file_id file) {
    return join(directory, file_name(file).text, "");
}

struct path temporary_path_of(const char *directory, struct file_id file) {
    return join(directory, file_name(file).text, TEMPORARY);
}

static bool is_store_name(const char *name) {
    struct file_id file;
    return file_parse(name, &file) || strcmp(name, LOCK_NAME) == 0 ||
           strcmp(name, RESERVE_NAME) == 0;
}

cairn_status directory_identify(const char *directory, uint64_t *identity, cairn_error *error) {
    struct stat status;
    *identity = 0;
    int code = stat(directory, &status) == 0 ? 0 : errno;
    if (code == ENOENT) return CAIRN_OK;
    if (code != 0 && code != ENOTDIR) return fail_system(error, code, "cannot open %s", directory);
    if (code == ENOTDIR || !S_ISDIR(status.st_mode)) {
        const char *slash = strrchr(directory, '/');
        bool inside = is_store_name(slash != NULL ? slash + 1 : directory);
        return fail(error, CAIRN_NOT_A_STORE, "%s is not a store: %s", directory,
                    inside ? "it is one file of a store; name the directory that holds it"
                           : "it is not a directory");
    }
    uint64_t numbers[] = {status.st_dev, status.st_ino};
    *identity = max_u64(hash_bytes(numbers, sizeof numbers).low, 1);
    return CAIRN_OK;
}

cairn_status directory_make(const char *directory, cairn_error *error) {
    struct stat status;
    if (stat(directory, &status) == 0) return CAIRN_OK;
    struct path path = path_in(directory, "");
    for (char *slash = strchr(path.text + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path.text, 0777) != 0 && errno != EEXIST) {
            int code = errno;
            if (stat(path.text, &status) != 0) {
                return fail_system(error, code, "cannot create %s", path.text);
            }
        }
        *slash = '/';
    }
    return CAIRN_OK;
}

static int sync_path(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return errno;
    /* EINVAL: this file system has no separate sync for directories. */
    int code = fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
    (void)close(fd);
    return code;
}

cairn_status directory_sync(const char *directory, cairn_error *error) {
    int code = sync_path(directory);
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot sync %s", directory);
}

cairn_status directory_anchor(const char *directory, cairn_error *error) {
    struct path path;
    struct stat own;
    if (realpath(directory, path.text) == NULL || stat(path.text, &own) != 0) {
        return fail_system(error, errno, "cannot open %s", directory);
    }
    for (char *slash = strrchr(path.text, '/'); slash != NULL; slash = strrchr(path.text, '/')) {
        *slash = '\0';
        const char *parent = slash == path.text ? "/" : path.text;
        struct stat status;
        int code = stat(parent, &status) == 0 ? 0 : errno;
        if (code == 0 && status.st_dev != own.st_dev) break;
        if (code == 0) code = sync_path(parent);
        /* EACCES: one that this user may not read was not made by this user's job. */
        if (code != 0 && code != EACCES) return fail_system(error, code, "cannot sync %s", parent);
    }
    return CAIRN_OK;
}

static void list_entry(struct listing *listing, const char *entry) {
    char name[NAME_MAX + 1];
    size_t length = strnlen(entry, NAME_MAX);
    bool temporary =
        length > strlen(TEMPORARY) && strcmp(entry + length - strlen(TEMPORARY), TEMPORARY) == 0;
    if (temporary) length -= strlen(TEMPORARY);
    memcpy(name, entry, length);
    name[length] = '\0';

    struct file_id file;
    if (file_parse(name, &file)) {
        put_bytes(temporary ? &listing->temporaries : &listing->files, &file, sizeof file);
    } else if (is_store_name(entry)) {
        listing->has_lock = true;
    } else if (entry[0] != '.' && strcmp(entry, "lost+found") != 0) {
        (void)snprintf(listing->stranger, sizeof listing->stranger, "%s", entry);
    }
}

cairn_status directory_list(const char *directory, struct listing *listing, cairn_error *error) {
    DIR *stream = opendir(directory);
    if (stream == NULL) {
        return errno == ENOENT ? CAIRN_OK : fail_system(error, errno, "cannot list %s", directory);
    }
    const struct dirent *entry = NULL;
    for (errno = 0; (entry = readdir(stream)) != NULL; errno = 0)
        list_entry(listing, entry->d_name);
    int code = errno;
    (void)closedir(stream);
    if (code != 0) return fail_system(error, code, "cannot list %s", directory);
    return listing->files.failed || listing->temporaries.failed ? fail_memory(error) : CAIRN_OK;
}

void listing_free(struct listing *listing) {
    buffer_free(&listing->files);
    buffer_free(&listing->temporaries);
}

/* Giving a store's parent is an easy slip. */
static void suggest_child(const char *directory, cairn_error *error) {
    enum { MOST_TRIED = 256 };
    DIR *stream = opendir(directory);
    if (stream == NULL) return;
    const struct dirent *entry = NULL;
    for (int tried = 0; tried < MOST_TRIED && (entry = readdir(stream)) != NULL; tried++) {
        struct stat status;
        if (entry->d_name[0] == '.') continue;
        if (stat(join(directory, entry->d_name, "/catalog.a").text, &status) != 0) continue;
        error_append(error, "; did you mean %s?", path_in(directory, entry->d_name).text);
        break;
    }
    (void)closedir(stream);
}

cairn_status directory_check_use(const char *directory, const struct listing *listing,
                                 cairn_error *error) {
    if (listing->stranger[0] == '\0' || listing->has_lock || listing->files.size > 0) {
        return CAIRN_OK;
    }
    error_set(error, CAIRN_NOT_A_STORE,
              "%s is not a store, and not empty either: it holds \"%s\" and no catalog", directory,
              listing->stranger);
    suggest_child(directory, error);
    return CAIRN_NOT_A_STORE;
}

cairn_status file_size(const char *directory, struct file_id file, uint64_t *size,
                       cairn_error *error) {
    struct path path = path_of(directory, file);
    struct stat status;
    if (stat(path.text, &status) == 0) {
        *size = (uint64_t)status.st_size;
        return CAIRN_OK;
    }
    if (errno == ENOENT) return fail(error, CAIRN_NOT_FOUND, "%s is missing", path.text);
    return fail_system(error, errno, "cannot read %s", path.text);
}

cairn_status file_install(const char *directory, struct file_id file, cairn_error *error) {
    struct path path = path_of(directory, file);
    if (rename(temporary_path_of(directory, file).text, path.text) == 0) return CAIRN_OK;
    return fail_system(error, errno, "cannot write %s", path.text);
}

void file_remove(const char *directory, struct file_id file) {
    (void)unlink(path_of(directory, file).text);
}

void file_remove_temporary(const char *directory, struct file_id file) {
    (void)unlink(temporary_path_of(directory, file).text);
}

void reserve_keep(const char *directory, uint64_t size) {
    struct path path = path_in(directory, RESERVE_NAME);
    struct stat status;
    if (stat(path.text, &status) == 0 && (uint64_t)status.st_size >= size) return;
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return;
    /* On a disk that is nearly full, a part is better than none. */
    for (uint64_t eighths = 8; eighths > 0; eighths--) {
        if (posix_fallocate(fd, 0, (off_t)(size / 8 * eighths)) != ENOSPC) break;
    }
    (void)close(fd);
}

void reserve_release(const char *directory) {
    (void)unlink(path_in(directory, RESERVE_NAME).text);
}

bool directory_is_full(const char *directory) {
    enum { NEARLY_NOTHING = 4 << 20 };
    struct statvfs volume;
    return statvfs(directory, &volume) == 0 && volume.f_bavail * volume.f_frsize < NEARLY_NOTHING;
}
