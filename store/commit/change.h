/* One change of the catalog: lock, edit, publish twice, collect, unlock.
 *
 *     status = change_begin(store, &change, error);
 *     ... edit change.next, and write the files that it needs ...
 *     status = change_commit(store, &change, status, error);
 *     change_end(store, &change);
 */
#ifndef CAIRN_COMMIT_CHANGE_H
#define CAIRN_COMMIT_CHANGE_H

#include "operations/store.h"

enum change_kind {
    CHANGE_SAVE,      /* May create the store. */
    CHANGE_CONFIGURE, /* So may this. Like the last two it may use the space set aside. */
    CHANGE_ARCHIVE, /* And this, which copies for itself and keeps what it copied before a kill. */
    CHANGE_EDIT,
    CHANGE_REPAIR /* Takes the directories that there are, restores for itself, deletes nothing. */
};

struct change {
    /* Given. */
    enum change_kind kind;
    const char *keep;  /* See survey_lock(). */
    struct hash store; /* The id for a store that is created, or 0 for a new one. */
    /* Found by change_begin(). */
    struct catalog next;
    uint64_t save_id;
    bool steady; /* The directories are those of the last change, and all took part in it. */
    bool locked;
    /* Found by change_commit(). */
    bool may_be_published;
};

/* To be ended whatever the status. */
cairn_status change_begin(cairn_store *store, struct change *change, cairn_error *error);

/* restore_redundancy() for the next catalog. Too little space only marks that as unsettled: it must
 * not stop a prune, or a save that fits. */
cairn_status change_restore(cairn_store *store, struct change *change,
                            const struct inventory *damaged, uint64_t *copied, cairn_error *error);

/* After success `change->next` has become the store's catalog. */
cairn_status change_commit(cairn_store *store, struct change *change, cairn_status status,
                           cairn_error *error);

void change_end(cairn_store *store, struct change *change);

/* For the functions above: stage, rename a, rename b and collect, with a vote after each. */
cairn_status publish_next(cairn_store *store, struct change *change, cairn_error *error);

/* Room for both files of a somewhat longer catalog, with LMDB's pages around it. */
uint64_t reserve_for(size_t catalog_bytes);

static inline struct file_label catalog_label(const struct catalog *catalog,
                                              const struct site *site, uint32_t twin) {
    return (struct file_label){catalog->store, {site->id, twin, FILE_CATALOG}};
}

/* Local, on a site's leader. These delete what they can, and leave the rest for next time. */

/* Delete every file that the catalog does not reach. */
void collect_garbage(const struct catalog *catalog, const char *directory);
/* How many files that would delete. */
size_t count_garbage(const struct catalog *catalog, const char *directory);
/* Delete temporary files and, unless `save_id` is 0, that save's. */
void collect_unfinished(const char *directory, uint64_t save_id);

#endif
