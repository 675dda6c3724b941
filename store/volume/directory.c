#include "volume/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/numbers.h"
#include "model/file.h"
#include "volume/directory_file.h"
#include "volume/lock.h"
#include "volume/lookup.h"

#define LOCK_NAME "cairn.lock"
#define RESERVE_NAME "cairn.reserve"

struct directory {
    struct volume base;
    /* The length of the path of the outermost folder that `create` has made. 0 if there is none. */
    size_t made_from;
};

static struct file_address path_of(const struct volume *volume, const char *name) {
    return volume_file_address(volume->address, name);
}

static bool is_lock_or_reserve(const char *name) {
    return strcmp(name, LOCK_NAME) == 0 || strcmp(name, RESERVE_NAME) == 0;
}

static void directory_close(struct volume *volume) {
    free(volume);
}

static cairn_status refuse_file(const char *path, cairn_error *error) {
    const char *name = strrchr(path, '/') + 1;
    struct file_id file;
    return fail(error, CAIRN_NOT_A_STORE, "%s is not a store: %s", path,
                file_parse(name, &file) || is_lock_or_reserve(name)
                    ? "it is one file of a store; name the directory that holds it"
                    : "it is not a directory");
}

static cairn_status directory_identify(const struct volume *volume, uint64_t *identity,
                                       cairn_error *error) {
    const char *path = volume->address;
    struct stat status;
    *identity = 0;
    int code = lookup_folder(path, &status);
    if (code == ENOENT) return CAIRN_OK;
    if (code != 0 && code != ENOTDIR) return fail_system(error, code, "cannot open %s", path);
    if (code == ENOTDIR || !S_ISDIR(status.st_mode)) return refuse_file(path, error);
    uint64_t numbers[] = {status.st_dev, status.st_ino};
    *identity = max_u64(hash_bytes(numbers, sizeof numbers).low, 1);
    return CAIRN_OK;
}

static cairn_status make_with_parents(struct directory *directory, cairn_error *error) {
    struct stat status;
    if (stat(directory->base.address, &status) == 0) return CAIRN_OK;
    struct file_address path = path_of(&directory->base, "");
    for (char *slash = strchr(path.text + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int code = mkdir(path.text, 0777) == 0 ? 0 : errno;
        if (code == 0 && directory->made_from == 0) directory->made_from = strlen(path.text);
        if (code != 0 && code != EEXIST && stat(path.text, &status) != 0) {
            return fail_system(error, code, "cannot create %s", path.text);
        }
        *slash = '/';
    }
    return CAIRN_OK;
}

/* Returns 0 or an errno value. */
static int sync_path(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return errno;
    /* EINVAL: this file system has no separate sync for directories. */
    int code = fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
    (void)close(fd);
    return code;
}

/* Sync the directories that lead to the volume, up to the root of its file system. */
static cairn_status sync_parents(const struct volume *volume, cairn_error *error) {
    char path[PATH_MAX];
    struct stat own;
    if (realpath(volume->address, path) == NULL || stat(path, &own) != 0) {
        return fail_system(error, errno, "cannot open %s", volume->address);
    }
    for (char *slash = strrchr(path, '/'); slash != NULL; slash = strrchr(path, '/')) {
        *slash = '\0';
        const char *parent = slash == path ? "/" : path;
        struct stat status;
        int code = stat(parent, &status) == 0 ? 0 : errno;
        if (code == 0 && status.st_dev != own.st_dev) break;
        if (code == 0) code = sync_path(parent);
        /* EACCES: a directory that this user may not read was not made by this user's job. */
        if (code != 0 && code != EACCES) return fail_system(error, code, "cannot sync %s", parent);
    }
    return CAIRN_OK;
}

static cairn_status directory_create(struct volume *volume, bool durably, cairn_error *error) {
    cairn_status status = make_with_parents((struct directory *)volume, error);
    return status == CAIRN_OK && durably ? sync_parents(volume, error) : status;
}

static bool lacks(const struct volume *volume, const char *name) {
    struct stat status;
    return lookup_stat(path_of(volume, name).text, &status) == ENOENT;
}

/* rmdir() leaves a folder that has anything in it. */
static void directory_undo_create(struct volume *volume) {
    struct directory *directory = (struct directory *)volume;
    size_t made_from = directory->made_from;
    directory->made_from = 0;
    if (!lacks(volume, CATALOG_FOLDER_NAME) ||
        !lacks(volume, file_name((struct file_id){.kind = FILE_MARKER}).text)) {
        return;
    }
    (void)unlink(path_of(volume, LOCK_NAME).text);
    struct file_address path = path_of(volume, "");
    for (char *slash = strrchr(path.text, '/');
         made_from > 0 && (size_t)(slash - path.text) >= made_from;
         slash = strrchr(path.text, '/')) {
        *slash = '\0';
        (void)rmdir(path.text);
    }
}

static void list_entry(struct volume_listing *listing, const char *prefix, size_t folder_length,
                       const char *entry) {
    char name[2 * NAME_MAX + 2];
    (void)snprintf(name, sizeof name, "%.*s%s", (int)folder_length, prefix, entry);
    listing->had_writer |= is_lock_or_reserve(name);
    if (strcmp(entry, ".") == 0 || strcmp(entry, "..") == 0 || is_lock_or_reserve(name) ||
        strncmp(name, prefix, strlen(prefix)) != 0) {
        return;
    }
    char draft_of[sizeof name];
    size_t stem = directory_draft_stem(name);
    if (stem > 0) (void)snprintf(draft_of, sizeof draft_of, "%.*s", (int)stem, name);
    volume_listing_add(listing, name, stem > 0 ? draft_of : NULL, 0);
}

/* Returns 0 or an errno value. */
static int list_folder(const char *folder, const char *prefix, struct volume_listing *listing) {
    const char *slash = strrchr(prefix, '/');
    size_t folder_length = slash != NULL ? (size_t)(slash + 1 - prefix) : 0;
    DIR *stream = opendir(folder);
    if (stream == NULL) return errno;
    const struct dirent *entry = NULL;
    for (errno = 0; (entry = readdir(stream)) != NULL; errno = 0) {
        list_entry(listing, prefix, folder_length, entry->d_name);
    }
    int code = errno;
    (void)closedir(stream);
    return code;
}

static cairn_status directory_list(const struct volume *volume, const char *prefix,
                                   struct volume_listing *listing, cairn_error *error) {
    struct file_address path = path_of(volume, prefix);
    *strrchr(path.text, '/') = '\0';
    const char *folder = path.text[0] != '\0' ? path.text : "/";
    size_t earlier = listing->entries.size;
    int code = list_folder(folder, prefix, listing);
    if (code == ENOENT || code == ESTALE) {
        struct stat status;
        listing->entries.size = earlier;
        code = lookup_folder(folder, &status);
        if (code == 0) code = list_folder(folder, prefix, listing);
    }
    if (code == 0 || code == ENOENT) return CAIRN_OK;
    return fail_system(error, code, "cannot list %s", folder);
}

/* Hosts disagree on a shared file system's device number. With the time of the last write, the
 * inode number is distinct enough alone. */
static uint64_t link_identity(const struct stat *status) {
    uint64_t numbers[] = {status->st_ino, (uint64_t)status->st_mtim.tv_sec,
                          (uint64_t)status->st_mtim.tv_nsec};
    return status->st_nlink > 1 ? max_u64(hash_bytes(numbers, sizeof numbers).low, 1) : 0;
}

static cairn_status directory_examine(const struct volume *volume, const char *name,
                                      struct volume_facts *facts, cairn_error *error) {
    struct file_address path = path_of(volume, name);
    struct stat status;
    int code = lookup_stat(path.text, &status);
    if (code == ENOENT) return fail(error, CAIRN_NOT_FOUND, "%s is missing", path.text);
    if (code != 0) return fail_system(error, code, "cannot read %s", path.text);
    *facts = (struct volume_facts){(uint64_t)status.st_size, link_identity(&status)};
    return CAIRN_OK;
}

static void directory_remove(struct volume *volume, const char *name) {
    struct file_address path = path_of(volume, name);
    if (unlink(path.text) != 0 && errno == EISDIR) (void)rmdir(path.text);
}

static cairn_status directory_sync(struct volume *volume, const char *folder, cairn_error *error) {
    struct file_address path = path_of(volume, folder);
    int code = sync_path(path.text);
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot sync %s", path.text);
}

static uint64_t directory_free_space(const struct volume *volume) {
    struct statvfs status;
    return statvfs(volume->address, &status) == 0 ? status.f_bavail * status.f_frsize : UINT64_MAX;
}

static void directory_reserve(struct volume *volume, uint64_t size) {
    struct file_address path = path_of(volume, RESERVE_NAME);
    struct stat status;
    if (size == 0) (void)unlink(path.text);
    if (size == 0 || (stat(path.text, &status) == 0 && (uint64_t)status.st_size >= size)) return;
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return;
    /* On a disk or quota that is nearly full, a part is better than none. */
    for (uint64_t eighths = 8; eighths > 0; eighths--) {
        int code = posix_fallocate(fd, 0, (off_t)(size / 8 * eighths));
        if (code != ENOSPC && code != EDQUOT) break;
    }
    (void)close(fd);
}

static cairn_status directory_try_lock(struct volume *volume, struct volume_lock **lock,
                                       uint64_t *token, cairn_error *error) {
    uint64_t identity = 0;
    cairn_status status = directory_identify(volume, &identity, error);
    if (status != CAIRN_OK) return status;
    int code = lock_try(path_of(volume, LOCK_NAME).text, identity, lock, token);
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot lock %s", volume->address);
}

static const struct volume_type directory_type = {.close = directory_close,
                                                  .identify = directory_identify,
                                                  .create = directory_create,
                                                  .undo_create = directory_undo_create,
                                                  .list = directory_list,
                                                  .examine = directory_examine,
                                                  .remove = directory_remove,
                                                  .sync = directory_sync,
                                                  .open_file = directory_open_file,
                                                  .close_file = directory_close_file,
                                                  .file_size = directory_file_size,
                                                  .read = directory_read,
                                                  .hint = directory_hint,
                                                  .read_direct = directory_read_direct,
                                                  .is_cached = directory_is_cached,
                                                  .begin_draft = directory_begin_draft,
                                                  .write = directory_write,
                                                  .flush = directory_flush,
                                                  .publish = directory_publish,
                                                  .free_space = directory_free_space,
                                                  .reserve = directory_reserve,
                                                  .try_lock = directory_try_lock,
                                                  .unlock = lock_release};

/* The path is made absolute, since a trainer may change its working directory between saves. */
cairn_status directory_open(const char *path, struct volume **volume, cairn_error *error) {
    /* Taken literally, these would make a folder that nobody looks in. */
    bool is_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    if (is_home || strstr(path, "://") != NULL || strstr(path, "{rank}") != NULL) {
        return fail(
            error, CAIRN_INVALID,
            "%.200s is no plain path: a store is a directory or s3://bucket/prefix, ~ is not "
            "expanded, and {rank} only by cairn-mpi",
            path);
    }
    char whole[PATH_MAX] = "";
    if (path[0] != '/' && getcwd(whole, sizeof whole) == NULL) {
        return fail_system(error, errno, "cannot find the working directory for %.200s", path);
    }
    size_t length = strlen(whole);
    if (length + 1 + strnlen(path, MAX_ADDRESS) > MAX_ADDRESS) {
        return fail(error, CAIRN_INVALID, "the path %.60s... is too long", path);
    }
    length += (size_t)snprintf(whole + length, sizeof whole - length, "%s%s", length > 1 ? "/" : "",
                               path);
    while (length > 1 && whole[length - 1] == '/') length--;

    struct directory *directory = calloc(1, sizeof *directory + length + 1);
    if (directory == NULL) return fail_memory(error);
    whole[length] = '\0';
    directory->base = (struct volume){&directory_type, memcpy(directory + 1, whole, length + 1)};
    *volume = &directory->base;
    return CAIRN_OK;
}
