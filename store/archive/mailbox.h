/* The mailbox is all that a rank's own thread shares with its two archive threads: the catalog
 * writer, which only the archive's leader has, and the uploader. The threads use neither the group
 * nor any other part of the store, so a slow archive holds up nothing. If one hangs, the store
 * closes without it, and the last user frees the mailbox.
 *
 * The queue lists the files of the versions that are being archived, and is the same on all ranks.
 * All of this is local. Fields below `mutex` are used only while it is held. */
#ifndef CAIRN_ARCHIVE_MAILBOX_H
#define CAIRN_ARCHIVE_MAILBOX_H

#include <pthread.h>

#include "history/catalog.h"
#include "volume/volume.h"

enum { RELAYED = -1 };

struct queued_file {
    uint64_t version_id;
    struct file_id file;
    uint64_t size;
    int rank; /* Whose uploader copies it, or RELAYED if it has to go through the group. */
    const struct volume *source; /* On that rank. */
    bool is_unreadable;          /* Set by that rank's uploader. */
    bool is_thinned;             /* The nodes have only that much of the version. */
    bool is_recheck;             /* The archive is said to have the version already. */
    bool is_archived; /* Set by the catalog writer, for all files of a version at once. */
};

enum { CATALOG_WRITER, UPLOADER, ARCHIVE_THREADS };

struct mailbox;

/* What one step of a thread's work leaves to do. */
enum step_outcome { STEP_IDLE, STEP_WAITING, STEP_AGAIN };

struct thread_type {
    /* Make the thread's own state, which `free` is given whatever the status. */
    cairn_status (*begin)(struct mailbox *mailbox, void **state, cairn_error *error);
    cairn_status (*step)(void *state, enum step_outcome *outcome, cairn_error *error);
    void (*free)(void *state);
};

struct archive_thread {
    struct mailbox *mailbox;
    const struct thread_type *type;
    pthread_t thread;
    bool is_started;
    bool is_woken;
    cairn_error failure; /* Of its last step. It tries again after a while. */
};

struct mailbox {
    /* Set before any thread starts. */
    struct arena arena;
    const char *address; /* Of the archive. */
    const char *home;    /* Of this rank's own directory, which has every index. */
    int rank;
    double timeout;
    bool is_copy; /* A copy made on request: it is created at will, and nothing is pruned in it. */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    unsigned users;
    bool is_closed;
    struct archive_thread threads[ARCHIVE_THREADS];
    struct buffer sources; /* Of the volumes that queued files are read from. */
    struct buffer queue;   /* Of struct queued_file, most urgent first. */
    uint64_t activity;     /* Grows whenever a thread gets anything done. */
    uint64_t bytes_uploaded;

    /* From the nodes to the catalog writer. Only the newest catalog matters. */
    struct catalog outgoing;
    bool is_claim;
    uint64_t posted;  /* How many catalogs were posted. */
    uint64_t written; /* How many of those the archive has. */

    /* A rollback and the archive's retention exclude each other; see archive_hold_retention(). */
    bool is_rolling_back;
    bool may_prune; /* The catalog writer is in a step that began outside any rollback. */

    /* From the catalog writer: the archive's catalog, encoded, and how often that has changed. */
    struct buffer incoming;
    uint64_t incoming_count;
};

/* NULL when out of memory. */
struct mailbox *mailbox_new(const char *address, const char *home, int rank, double timeout,
                            bool is_copy);

/* Stop the threads, and wait for them for at most `patience` seconds. NULL is allowed. */
void mailbox_close(struct mailbox *mailbox, double patience);

void mailbox_lock(struct mailbox *mailbox);
/* Also wakes whoever waits for a change. */
void mailbox_unlock(struct mailbox *mailbox);

static inline struct queued_file *queue_files(const struct buffer *queue) {
    return buffer_items(queue, struct queued_file);
}

static inline size_t queue_count(const struct buffer *queue) {
    return buffer_count(queue, struct queued_file);
}

/* The version's first file, or NULL. */
static inline const struct queued_file *queue_find(const struct buffer *queue,
                                                   uint64_t version_id) {
    for (size_t i = 0; i < queue_count(queue); i++) {
        if (queue_files(queue)[i].version_id == version_id) return &queue_files(queue)[i];
    }
    return NULL;
}

static inline bool queue_has_version(const struct buffer *queue, uint64_t version_id) {
    return queue_find(queue, version_id) != NULL;
}

/* The rest take the lock themselves. */

/* Have a thread take a step now, and forget its failure. With a `type`, start it if need be. */
void mailbox_wake(struct mailbox *mailbox, int thread, const struct thread_type *type);

/* Sleep until a thread gets something done, or for at most that long. */
void mailbox_sleep(struct mailbox *mailbox, double seconds);

/* Replace `copy` with the queue. */
cairn_status mailbox_copy_queue(struct mailbox *mailbox, struct buffer *copy, cairn_error *error);

/* A volume at the address of `volume` that lives as long as the mailbox. */
cairn_status mailbox_source(struct mailbox *mailbox, const struct volume *volume,
                            const struct volume **source, cairn_error *error);

#endif
