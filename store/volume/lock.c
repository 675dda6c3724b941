/* Classic fcntl locks, because flock and open-file-description locks outlive a killed trainer in
 * its forked data loaders. A lock covers the bytes [0, token), so whoever runs into it learns the
 * token from F_GETLK, with no write to a disk that may be full.
 *
 * Such locks do not exclude within a process, and any close of the file drops them. So the process
 * keeps a list of those it holds, and never opens a file that is on it. */
#include "volume/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host.h"
#include "volume/directory.h"

struct lock {
    struct lock *next;
    uint64_t directory;
    uint64_t token;
    int fd;
};

static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct lock *held;

static void enter_list(void) {
    pthread_mutex_lock(&held_mutex);
}

static void leave_list(void) {
    pthread_mutex_unlock(&held_mutex);
}

static void forget_in_child(void) {
    held = NULL;
    leave_list();
}

static void watch_forks(void) {
    pthread_atfork(enter_list, leave_list, forget_in_child);
}

/* Returns 0 or an errno value. `token` becomes the holder's. */
static int contend(int fd, uint64_t *token) {
    for (;;) {
        struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = (off_t)*token};
        if (fcntl(fd, F_SETLK, &range) == 0) return 0;
        if (errno != EAGAIN && errno != EACCES && errno != EINTR) return errno;
        if (fcntl(fd, F_GETLK, &range) != 0) return errno;
        if (range.l_type != F_UNLCK) {
            *token = (uint64_t)range.l_len;
            return 0;
        }
    }
}

static cairn_status lock_file(const char *directory, uint64_t identity, struct lock **lock,
                              uint64_t *token, cairn_error *error) {
    struct lock *mine = malloc(sizeof *mine);
    if (mine == NULL) return fail_memory(error);
    *token = (random_id() >> 2) + 1;
    *mine = (struct lock){held, identity, *token, -1};
    mine->fd = open(path_in(directory, LOCK_NAME).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    int code = mine->fd >= 0 ? contend(mine->fd, token) : errno;
    if (code == 0 && *token == mine->token) {
        *lock = held = mine;
        return CAIRN_OK;
    }
    if (mine->fd >= 0) (void)close(mine->fd);
    free(mine);
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot lock %s", directory);
}

cairn_status lock_try(const char *directory, struct lock **lock, uint64_t *token,
                      cairn_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    *lock = NULL;
    uint64_t identity = 0;
    cairn_status status = directory_identify(directory, &identity, error);
    if (status != CAIRN_OK) return status;

    enter_list();
    const struct lock *holder = held;
    while (holder != NULL && holder->directory != identity) holder = holder->next;
    if (holder != NULL) {
        *token = holder->token;
    } else {
        status = lock_file(directory, identity, lock, token, error);
    }
    leave_list();
    return status;
}

void lock_release(struct lock *lock) {
    if (lock == NULL) return;
    enter_list();
    struct lock **link = &held;
    while (*link != lock) link = &(*link)->next;
    *link = lock->next;
    (void)close(lock->fd);
    leave_list();
    free(lock);
}
