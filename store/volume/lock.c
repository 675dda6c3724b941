/* Classic fcntl locks, because flock and open-file-description locks outlive a killed trainer in
 * its forked data loaders. A lock covers the bytes [0, token), so whoever runs into it learns the
 * token from F_GETLK, with no write to a disk that may be full. Only F_SETLK grants the lock: for
 * another host's lock, the F_GETLK of an SMB client tells nothing but that there is one.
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

struct volume_lock {
    struct volume_lock *next;
    uint64_t directory;
    uint64_t token;
    int fd;
};

static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct volume_lock *held;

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

/* As Lustre answers under noflock, and NFS without its lock daemon. */
static bool is_refusal(int code) {
    return code == ENOSYS || code == ENOLCK || code == EOPNOTSUPP;
}

/* Returns 0, EAGAIN if the lock is held, or another errno value. `token` becomes the holder's. */
static int contend(int fd, uint64_t *token) {
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = (off_t)*token};
    if (fcntl(fd, F_SETLK, &range) == 0 || is_refusal(errno)) return 0;
    if (errno != EAGAIN && errno != EACCES && errno != EINTR) return errno;
    range.l_len = 0;
    *token = fcntl(fd, F_GETLK, &range) == 0 && range.l_type != F_UNLCK ? (uint64_t)range.l_len : 0;
    return EAGAIN;
}

/* Returns 0 or an errno value. */
static int lock_file(const char *path, uint64_t directory, struct volume_lock **lock,
                     uint64_t *token) {
    struct volume_lock *mine = malloc(sizeof *mine);
    if (mine == NULL) return ENOMEM;
    *token = (random_id() >> 2) + 1;
    *mine = (struct volume_lock){held, directory, *token, -1};
    mine->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    int code = mine->fd >= 0 ? contend(mine->fd, token) : errno;
    if (code == 0) {
        *lock = held = mine;
        return 0;
    }
    if (mine->fd >= 0) (void)close(mine->fd);
    free(mine);
    return code == EAGAIN ? 0 : code;
}

int lock_try(const char *path, uint64_t directory, struct volume_lock **lock, uint64_t *token) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    enter_list();
    const struct volume_lock *holder = held;
    while (holder != NULL && holder->directory != directory) holder = holder->next;
    if (holder != NULL) *token = holder->token;
    int code = holder != NULL ? 0 : lock_file(path, directory, lock, token);
    leave_list();
    return code;
}

void lock_release(struct volume_lock *lock) {
    enter_list();
    struct volume_lock **link = &held;
    while (*link != lock) link = &(*link)->next;
    *link = lock->next;
    (void)close(lock->fd);
    leave_list();
    free(lock);
}
