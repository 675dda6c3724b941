/* A change replaces a tier's catalog with the next: lock, edit, publish, delete garbage, unlock.
 *
 *     status = change_begin(committer, &change, error);
 *     ... edit change.next, and write the files that it needs ...
 *     status = change_commit(&change, status, error);
 *     change_end(&change);
 *
 * Locks may be false or missing, so another writer can commit in between. The change has then lost
 * a race, and change_repeat() lets it edit and commit again. */
#ifndef CAIRN_COMMIT_CHANGE_H
#define CAIRN_COMMIT_CHANGE_H

#include "commit/committer.h"
#include "history/terms.h"
#include "model/inventory.h"

enum change_kind {
    CHANGE_SAVE,      /* Adds a version. May create the store. */
    CHANGE_DETACHED,  /* Adds a version beside a job, and so gives up the locks at once. */
    CHANGE_CONFIGURE, /* Sets rules or retention. May create the store, and may use the reserve. */
    CHANGE_ARCHIVE,   /* Brings an archive up to date. Creates it only if `store` is given. */
    CHANGE_EDIT,      /* Tags, prunes or rolls back. May use the reserve on a full disk. */
    CHANGE_REPAIR     /* Takes whichever directories there are, and deletes nothing. */
};

struct change {
    /* Given. */
    enum change_kind kind;
    const char *keep;   /* See struct lock_request. */
    struct hash store;  /* For CHANGE_ARCHIVE: the id to create the archive with, or 0. */
    bool drops_nothing; /* It leaves every version's data, so garbage can wait. */
    bool ignores_head;  /* It is right even if another writer has moved the head. */
    bool may_pass;      /* It waits only briefly for a lock, and then goes on without. */
    bool needs_all;     /* It is refused unless it sees every directory, as with `whole_store`. */
    bool places_copies; /* It sees to every version's copies itself, as a repair does. */
    /* Found by change_begin(). */
    struct committer *committer;
    struct catalog next;
    uint64_t save_id;
    bool steady; /* The directories are those of the last change, and all took part in it. */
    bool locked;
    struct position base_position; /* Of the catalog that `next` was made from. */
    uint64_t base_reclaim;
    uint64_t domains; /* See spread_digest_domains(). */
    /* Found by change_commit(). */
    bool may_be_published;
    bool met_race;
    double repeat_until; /* On the monotonic clock. 0 before the first repeat. */
};

/* The first step of change_begin(), for a caller that may yet refuse the change: it reads the
 * catalog under lock, and leaves nothing behind. End the change whatever the status. */
cairn_status change_lock(struct committer *committer, struct change *change, cairn_error *error);

/* End the change whatever the status. */
cairn_status change_begin(struct committer *committer, struct change *change, cairn_error *error);

/* Local. Before writing files: take a lease, so that other writers do not take them for strays.
 * Beginning a save does this. */
void change_announce(struct change *change);

/* Local. Before a long step: let other writers go ahead, at the price of a repeat if one does. */
void change_release_locks(struct change *change);

/* Local. Have the next catalog end in this handle's own term, so that it may move the head. Returns
 * whether the term is new, and so has yet to be claimed in the archive. */
bool change_enter_term(struct change *change);

/* Local. Move the head back, in a new term. */
void change_roll_back(struct change *change, uint64_t number);

/* Commit the next catalog as it is now, to free space, and go on with the change after that. If
 * that loses a race, the change goes on from the winner's catalog instead. */
cairn_status change_commit_early(struct change *change, cairn_error *error);

/* restore_redundancy() for the next catalog. Too little space only marks that as unsettled: it must
 * not stop a prune, or a save that fits. */
cairn_status change_restore(struct change *change, const struct inventory *damaged,
                            uint64_t *copied, cairn_error *error);

/* After success `change->next` has become the tier's catalog. */
cairn_status change_commit(struct change *change, cairn_status status, cairn_error *error);

/* After a failure `*status`, which is agreed: if another writer's commit may have caused it, make
 * `change->next` anew from that writer's catalog, clear the status and return true. It gives up
 * after a while, and with a conflict if the change depends on the head and that has moved, or if it
 * is a save whose files may have been reclaimed. */
bool change_repeat(struct change *change, cairn_status *status, cairn_error *error);

/* Turn an agreed failure of writing files into a conflict, if a writer that has committed meanwhile
 * may have removed them. */
cairn_status change_blame_race(struct change *change, cairn_status status, cairn_error *error);

/* A change that was never begun, being zero, may be ended too. */
void change_end(struct change *change);

#endif
