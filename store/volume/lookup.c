#include "volume/lookup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ATTEMPTS = 4 };

struct folder_path {
    char text[PATH_MAX];
};

static struct folder_path folder_of(const char *path) {
    struct folder_path folder;
    int length = (int)(strrchr(path, '/') - path);
    (void)snprintf(folder.text, sizeof folder.text, "%.*s", length > 0 ? length : 1, path);
    return folder;
}

/* Have the client forget that a name was absent. NFS does so when it opens the folder and finds
 * that changed. FUSE does so before it creates the name, and this link creates nothing, since a
 * folder cannot be linked. */
static void forget_absence(const char *path) {
    struct folder_path folder = folder_of(path);
    int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    (void)close(fd);
    int refused = linkat(AT_FDCWD, folder.text, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    (void)refused;
}

static bool may_be_outdated(int code) {
    return code == ENOENT || code == ESTALE;
}

static int try_stat(const char *path, struct stat *status) {
    return stat(path, status) == 0 ? 0 : errno;
}

int lookup_stat(const char *path, struct stat *status) {
    int code = try_stat(path, status);
    if (!may_be_outdated(code)) return code;
    forget_absence(path);
    code = try_stat(path, status);
    return code == ESTALE && lookup_was_removed(path) ? ENOENT : code;
}

static int try_open(const char *path, int flags, int *fd) {
    *fd = open(path, flags | O_CLOEXEC, 0666);
    return *fd >= 0 ? 0 : errno;
}

int lookup_open(const char *path, int flags, int *fd) {
    int code = try_open(path, flags, fd);
    if (!may_be_outdated(code)) return code;
    forget_absence(path);
    return try_open(path, flags, fd);
}

/* 0 if the folder lists the name, and ENOENT if it does not. */
static int find_entry(const char *folder, const char *name) {
    DIR *stream = opendir(folder);
    if (stream == NULL) return errno;
    const struct dirent *entry = NULL;
    for (errno = 0; (entry = readdir(stream)) != NULL; errno = 0) {
        if (strcmp(entry->d_name, name) == 0) break;
    }
    int code = entry != NULL ? 0 : errno != 0 ? errno : ENOENT;
    (void)closedir(stream);
    return code;
}

bool lookup_was_removed(const char *path) {
    struct folder_path folder = folder_of(path);
    struct stat status;
    return find_entry(folder.text, strrchr(path, '/') + 1) == ENOENT &&
           try_stat(folder.text, &status) == 0;
}

/* lookup_folder(), where the folder above is known to exist. */
static int lookup_last_name(const char *path, struct stat *status) {
    struct folder_path folder = folder_of(path);
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        int code = try_stat(path, status);
        if (!may_be_outdated(code)) return code;
        if (lstat(path, status) == 0 && S_ISLNK(status->st_mode)) return code;
        code = find_entry(folder.text, strrchr(path, '/') + 1);
        /* A folder that this user may not list leaves only the client's word. */
        if (code == EACCES) return lookup_stat(path, status);
        if (code != 0 && code != ESTALE) return code;
        forget_absence(path);
    }
    return ESTALE;
}

int lookup_folder(const char *path, struct stat *status) {
    int code = try_stat(path, status);
    if (!may_be_outdated(code)) return code;
    /* Any name along the path may be the one that is wrongly thought absent. */
    struct folder_path prefix;
    size_t length = 0;
    do {
        length += strspn(path + length, "/");
        length += strcspn(path + length, "/");
        (void)snprintf(prefix.text, sizeof prefix.text, "%.*s", (int)length, path);
        code = lookup_last_name(prefix.text, status);
    } while (code == 0 && path[length + strspn(path + length, "/")] != '\0');
    return code;
}
