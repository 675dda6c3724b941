/* One directory of a store. A file is written under a temporary name, synced, and then renamed;
 * the new name is durable once the directory is synced. */
#ifndef CAIRN_VOLUME_DIRECTORY_H
#define CAIRN_VOLUME_DIRECTORY_H

#include <limits.h>

#include "model/file.h"

#define LOCK_NAME "cairn.lock"

/* Leaves room for the name of any file in it. */
enum { MAX_DIRECTORY_PATH = PATH_MAX - 64 };

struct path {
    char text[PATH_MAX];
};

struct path path_in(const char *directory, const char *name);
struct path path_of(const char *directory, struct file_id file);
struct path temporary_path_of(const char *directory, struct file_id file);

/* Equal for two paths that lead to one directory on this host, and 0 if nothing is there.
 * CAIRN_NOT_A_STORE if something else is. */
cairn_status directory_identify(const char *directory, uint64_t *identity, cairn_error *error);

/* With its parents. Not durable before directory_anchor(). */
cairn_status directory_make(const char *directory, cairn_error *error);
/* Sync the directories that lead to it. */
cairn_status directory_anchor(const char *directory, cairn_error *error);
cairn_status directory_sync(const char *directory, cairn_error *error);

struct listing {
    struct buffer files;       /* Of struct file_id. */
    struct buffer temporaries; /* Likewise. */
    bool has_lock;
    char stranger[NAME_MAX + 1]; /* An entry that is not the store's, if there is one. */
};

/* Into a zeroed listing, to be freed whatever the status. A missing directory is empty. */
cairn_status directory_list(const char *directory, struct listing *listing, cairn_error *error);
void listing_free(struct listing *listing);

/* CAIRN_NOT_A_STORE if the listing shows other files and none of a store's. */
cairn_status directory_check_use(const char *directory, const struct listing *listing,
                                 cairn_error *error);

/* CAIRN_NOT_FOUND if it is not there. */
cairn_status file_size(const char *directory, struct file_id file, uint64_t *size,
                       cairn_error *error);
/* Give a temporary file its name. */
cairn_status file_install(const char *directory, struct file_id file, cairn_error *error);
/* A file that cannot be removed only wastes space, and the next collection tries again. */
void file_remove(const char *directory, struct file_id file);
void file_remove_temporary(const char *directory, struct file_id file);

/* Space set aside, where there is any, so that a catalog can be written on a full disk. */
void reserve_keep(const char *directory, uint64_t size);
void reserve_release(const char *directory);

bool directory_is_full(const char *directory);

#endif
