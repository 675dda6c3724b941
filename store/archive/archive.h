/* The archive is the tier that outlasts the nodes: one directory that has the store's history, and
 * the data of some versions. It decides which line of history is current (docs/architecture.md has
 * the rules), and opened alone it is an ordinary store.
 *
 * A job with `archive_every` writes to it in the background, and one without only reads it. An
 * outage is a time in which the archive cannot be read or written. A job then goes on with its
 * nodes, warns, and catches up later.
 *
 * Every function accepts a NULL archive, and then does what a store without one needs. */
#ifndef CAIRN_ARCHIVE_ARCHIVE_H
#define CAIRN_ARCHIVE_ARCHIVE_H

#include "commit/change.h"

struct archive;

/* Local. Touches no storage. Close it whatever the status. */
cairn_status archive_open(struct committer *nodes, const char *address, struct archive **archive,
                          cairn_error *error);
/* Local. What the archive still lacks is left undone. */
void archive_close(struct archive *archive);

/* ---- Reading --------------------------------------------------------------------------------- */

/* Read the archive's catalog and then refresh `nodes`, whose catalog is then the one history. */
cairn_status archive_refresh(struct archive *archive, struct tier *nodes, cairn_error *error);

/* Local. The tier to read versions from, or NULL if the last refresh found no archive. */
struct tier *archive_tier(const struct archive *archive);
/* Local. Why it found none, or NULL if that is no outage. */
const cairn_error *archive_outage(const struct archive *archive);

/* ---- Around a change of the nodes' catalog, unless the job only reads ------------------------ */

/* Before change_begin(): learn what the background threads did. Their failures are warnings. */
cairn_status archive_poll(struct archive *archive, cairn_error *error);

/* Claim the new term of `next` in the archive, naming as the head the version that the job
 * continues from, unless that is 0. The end waits briefly for the outcome: CAIRN_CONFLICT if
 * another writer has moved the archive's head, and a warning in an outage. */
cairn_status archive_begin_claim(struct archive *archive, const struct catalog *next, uint64_t head,
                                 cairn_error *error);
cairn_status archive_end_claim(struct archive *archive, const struct catalog *next,
                               cairn_error *error);

/* Local. Before the commit: note in `next` that the version `due`, unless that is 0, and
 * tagged ones are to be archived, and that those which were given up no longer are. */
void archive_amend(struct archive *archive, struct catalog *next, uint64_t due);

/* After the commit: start sending the nodes' catalog, and the versions that are due. */
cairn_status archive_send(struct archive *archive, cairn_error *error);

/* Local. Whether some queued file must go through the group, which archive_relay() does. */
bool archive_needs_relay(const struct archive *archive);
cairn_status archive_relay(struct archive *archive, cairn_error *error);

/* Around a rollback, from before it reads the archive until archive_send(). The archive's policy
 * goes by the old head until then, and could prune the very version that is about to be the head.
 * Holding waits briefly for a commit that is under way. Releasing is local. */
cairn_status archive_hold_retention(struct archive *archive, cairn_error *error);
void archive_release_retention(struct archive *archive);

/* After archive_send(), wait briefly until the archive has the new head and, if it has no version
 * on that line, the head's data. CAIRN_CONFLICT if another writer has moved the archive's, and a
 * warning in an outage. */
cairn_status archive_confirm_head(struct archive *archive, cairn_error *error);

/* ---- Waiting, which fails if the archive does or stalls for a long time ---------------------- */

/* Local. Whether anything was sent that has not been waited for. */
bool archive_is_pending(const struct archive *archive);
/* Local. Whether the caller has been told already that what is pending did not arrive. */
bool archive_has_failed(const struct archive *archive);
/* If anything is pending, wait until the archive has it all. */
cairn_status archive_wait(struct archive *archive, cairn_error *error);

/* Archive the newest version on the head's line before all others, and wait for that. */
cairn_status archive_newest(struct archive *archive, cairn_error *error);

/* Local. Whether a copy takes the version: it takes all that are whole, or `only` that one and,
 * should it be partial, the full one before it. */
bool archive_copy_takes(const struct catalog *catalog, const struct version *only,
                        const struct version *version);

/* Copy the nodes' history, and those versions, to the archive that rank 0 has at `address`. */
cairn_status archive_copy(struct committer *nodes, const struct version *only, const char *address,
                          cairn_error *error);

#endif
