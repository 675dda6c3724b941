#include "draft.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"
#include "text.h"

struct entry {
    char name[NAME_MAX + 1];
    char fresh[NAME_MAX + 1]; /* The new file's hidden name. */
    char aside[NAME_MAX + 1]; /* The old file's hidden name, until publishing ends. */
    int fd;                   /* -1 if the old file is only to be removed. */
    bool named;
    bool set_aside;
    bool installed;
};

static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
enum { ENDINGS = sizeof endings / sizeof *endings };

struct draft {
    char *folder; /* Empty, or ends in a slash. */
    int folder_fd;
    unsigned id;
    bool shared;
    struct entry *entries;
    size_t count;
    struct sigaction earlier[ENDINGS];
};

/* ---- Signals --------------------------------------------------------------------------------- */

/* Any thread may get a signal. Whoever swaps `idle` for NULL has exclusive use of the draft. A
 * handler that finds NULL there leaves its signal in `deferred`, for allow_signals() to act on. */
static struct draft *_Atomic idle;
static atomic_int deferred;

static void discard(const struct draft *draft) {
    for (size_t i = 0; i < draft->count; i++) {
        const struct entry *entry = &draft->entries[i];
        if (entry->named) unlinkat(draft->folder_fd, entry->fresh, 0);
    }
}

static void end_by_signal(int number) {
    deferred = number;
    const struct draft *draft = atomic_exchange(&idle, NULL);
    if (draft == NULL) return;
    discard(draft);
    signal(number, SIG_DFL);
    raise(number);
}

static void hold_signals(void) {
    /* If `idle` is NULL, a handler on another thread is ending the process. */
    while (atomic_exchange(&idle, NULL) == NULL) pause();
}

static void allow_signals(struct draft *draft) {
    idle = draft;
    if (deferred != 0) end_by_signal(deferred);
}

static void catch_signals(struct draft *draft) {
    const struct sigaction action = {.sa_handler = end_by_signal, .sa_flags = SA_RESTART};
    idle = draft;
    for (size_t i = 0; i < ENDINGS; i++) {
        sigaction(endings[i], NULL, &draft->earlier[i]);
        if (draft->earlier[i].sa_handler == SIG_DFL) sigaction(endings[i], &action, NULL);
    }
}

/* ---- Adding files ---------------------------------------------------------------------------- */

static cairn_status cannot_write(const struct draft *draft, const char *name, cairn_error *error) {
    return system_failure(error, "cannot write %s%s", draft->folder, name);
}

cairn_status draft_open(const char *path, struct draft **draft, cairn_error *error) {
    struct draft *fresh = *draft = calloc(1, sizeof *fresh);
    if (fresh == NULL) return memory_failure(error);
    catch_signals(fresh);
    if (getrandom(&fresh->id, sizeof fresh->id, 0) < 0) fresh->id = (unsigned)getpid();
    fresh->id %= INT_MAX;
    fresh->folder_fd = -1;
    fresh->folder = strndup(path, (size_t)path_folder_length(path));
    if (fresh->folder == NULL) return memory_failure(error);
    const char *folder = fresh->folder[0] != '\0' ? fresh->folder : ".";
    fresh->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fresh->folder_fd >= 0 ? CAIRN_OK : system_failure(error, "cannot write in %s", folder);
}

void draft_share(struct draft *draft) {
    draft->shared = true;
}

int draft_id(const struct draft *draft) {
    return (int)draft->id;
}

/* The files of a set differ near the ends of their names, so a long name loses its beginning. */
static void hide_name(char hidden[NAME_MAX + 1], const char *name, unsigned id, const char *age) {
    enum { KEPT = 200 };
    size_t length = strlen(name);
    snprintf(hidden, NAME_MAX + 1, ".%.*s.%08x.%s", KEPT,
             length > KEPT ? name + length - KEPT : name, id, age);
}

int draft_open_shared(const char *path, int id, const char *name) {
    char hidden[NAME_MAX + 1];
    hide_name(hidden, name, (unsigned)id, "new");
    char *whole = text_format("%.*s%s", path_folder_length(path), path, hidden);
    int fd = whole != NULL ? open(whole, O_RDWR | O_CLOEXEC) : -1;
    free(whole);
    return fd;
}

static cairn_status add_entry(struct draft *draft, const char *name, cairn_error *error) {
    struct stat facts;
    bool exists = fstatat(draft->folder_fd, name, &facts, 0) == 0;
    if (!exists && errno != ENOENT) return cannot_write(draft, name, error);
    if (exists && !S_ISREG(facts.st_mode)) {
        return failure(error, CAIRN_IO, "cannot write %s%s: it exists and is not a regular file",
                       draft->folder, name);
    }
    struct entry *grown = array_grow(draft->entries, draft->count, sizeof *grown);
    if (grown == NULL) return memory_failure(error);
    draft->entries = grown;
    struct entry *entry = &grown[draft->count++];
    *entry = (struct entry){.fd = -1};
    snprintf(entry->name, sizeof entry->name, "%s", name);
    hide_name(entry->fresh, name, draft->id, "new");
    hide_name(entry->aside, name, draft->id, "old");
    return CAIRN_OK;
}

static bool open_fresh(const struct draft *draft, struct entry *entry) {
    /* A nameless file can be given a name only through /proc. */
    if (!draft->shared && access("/proc/self/fd", X_OK) == 0) {
        entry->fd = openat(draft->folder_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
        if (entry->fd >= 0) return true;
    }
    entry->fd = openat(draft->folder_fd, entry->fresh, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    entry->named = entry->fd >= 0;
    return entry->named;
}

cairn_status draft_create(struct draft *draft, const char *name, int *fd, cairn_error *error) {
    hold_signals();
    cairn_status status = add_entry(draft, name, error);
    if (status == CAIRN_OK) {
        struct entry *entry = &draft->entries[draft->count - 1];
        if (!open_fresh(draft, entry)) status = cannot_write(draft, name, error);
        *fd = entry->fd;
    }
    allow_signals(draft);
    return status;
}

cairn_status draft_retire(struct draft *draft, const char *name, cairn_error *error) {
    for (size_t i = 0; i < draft->count; i++) {
        if (strcmp(draft->entries[i].name, name) == 0) return CAIRN_OK;
    }
    hold_signals();
    cairn_status status = add_entry(draft, name, error);
    allow_signals(draft);
    return status;
}

/* ---- Publishing. Each step returns false with errno set. ------------------------------------- */

static bool sync_file(const struct draft *draft, struct entry *entry) {
    (void)draft;
    return entry->fd < 0 || fsync(entry->fd) == 0;
}

static bool name_file(const struct draft *draft, struct entry *entry) {
    if (entry->fd < 0 || entry->named) return true;
    char link[sizeof "/proc/self/fd/-2147483648"];
    snprintf(link, sizeof link, "/proc/self/fd/%d", entry->fd);
    entry->named = linkat(AT_FDCWD, link, draft->folder_fd, entry->fresh, AT_SYMLINK_FOLLOW) == 0;
    return entry->named;
}

static bool set_aside(const struct draft *draft, struct entry *entry) {
    int folder = draft->folder_fd;
    /* A single old file is not moved aside, since one rename replaces it atomically. */
    entry->set_aside =
        (draft->count == 1 && linkat(folder, entry->name, folder, entry->aside, 0) == 0) ||
        renameat(folder, entry->name, folder, entry->aside) == 0;
    return entry->set_aside || errno == ENOENT;
}

static bool install(const struct draft *draft, struct entry *entry) {
    if (entry->fd < 0) return true;
    int folder = draft->folder_fd;
    entry->installed = renameat(folder, entry->fresh, folder, entry->name) == 0;
    entry->named = !entry->installed;
    return entry->installed;
}

enum order { FIRST_TO_LAST, LAST_TO_FIRST };

static cairn_status for_each(struct draft *draft, enum order order,
                             bool (*step)(const struct draft *, struct entry *),
                             cairn_error *error) {
    for (size_t i = 0; i < draft->count; i++) {
        struct entry *entry = &draft->entries[order == FIRST_TO_LAST ? i : draft->count - 1 - i];
        if (!step(draft, entry)) return cannot_write(draft, entry->name, error);
    }
    return CAIRN_OK;
}

static void undo(struct draft *draft) {
    int folder = draft->folder_fd;
    for (size_t i = draft->count; i-- > 0;) {
        if (draft->entries[i].installed) unlinkat(folder, draft->entries[i].name, 0);
    }
    for (size_t i = 0; i < draft->count; i++) {
        struct entry *entry = &draft->entries[i];
        /* If an old file cannot be renamed back, it keeps its hidden name, so that it is not
         * lost. */
        if (entry->set_aside && renameat(folder, entry->aside, folder, entry->name) != 0) {
            entry->set_aside = false;
        }
    }
}

cairn_status draft_publish(struct draft *draft, cairn_error *error) {
    cairn_status status = for_each(draft, FIRST_TO_LAST, sync_file, error);
    hold_signals();
    if (status == CAIRN_OK) status = for_each(draft, FIRST_TO_LAST, name_file, error);
    if (status == CAIRN_OK) status = for_each(draft, LAST_TO_FIRST, set_aside, error);
    if (status == CAIRN_OK) status = for_each(draft, FIRST_TO_LAST, install, error);
    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    if (status == CAIRN_OK && fsync(draft->folder_fd) != 0 && errno != EINVAL) {
        status = cannot_write(draft, draft->entries[0].name, error);
    }
    if (status != CAIRN_OK) undo(draft);
    for (size_t i = 0; i < draft->count; i++) {
        const struct entry *entry = &draft->entries[i];
        if (entry->set_aside) unlinkat(draft->folder_fd, entry->aside, 0);
    }
    allow_signals(draft);
    return status;
}

void draft_close(struct draft *draft) {
    if (draft == NULL) return;
    hold_signals();
    discard(draft);
    for (size_t i = 0; i < ENDINGS; i++) sigaction(endings[i], &draft->earlier[i], NULL);
    if (deferred != 0) raise(deferred);
    for (size_t i = 0; i < draft->count; i++) {
        if (draft->entries[i].fd >= 0) close(draft->entries[i].fd);
    }
    if (draft->folder_fd >= 0) close(draft->folder_fd);
    free(draft->entries);
    free(draft->folder);
    free(draft);
}
