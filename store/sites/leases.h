/* A tier's leases (see format/lease_files.h). Each site's leader takes and reads them there.
 *
 * A rival is another open store that has a writer's or a job's lease. A hold is a reader's lease on
 * a version: the version may be pruned, but its files stay until the hold ends. The reader takes
 * the hold and then reads the catalog, and a writer commits and then looks for holds. So if the
 * reader still finds the version whole, the writer that prunes it will find the hold. */
#ifndef CAIRN_SITES_LEASES_H
#define CAIRN_SITES_LEASES_H

#include "format/lease_files.h"
#include "sites/tier.h"

/* ---- Writers --------------------------------------------------------------------------------- */

/* Local, during a change. Take a lease that lasts until the tier is freed, or until it is ended. */
void leases_announce(struct tier *tier, enum lease_kind kind);
void leases_end(struct tier *tier, enum lease_kind kind);

/* Local. Remove what killed processes have left in a site that this rank leads. */
void leases_remove_ended(const struct tier *tier, struct volume *volume);

enum rivals { RIVAL_JOBS = 1 << LEASE_JOB, RIVAL_WRITERS = 1 << LEASE_WRITER };
#define ANY_RIVAL (RIVAL_JOBS | RIVAL_WRITERS)

/* Local. Whether a site that this rank leads has such a rival, or might have. */
bool leases_site_has_rival(const struct tier *tier, struct volume *volume, unsigned rivals);

/* Whether any site has one. */
cairn_status leases_find_rival(struct tier *tier, unsigned rivals, bool *found, cairn_error *error);

/* ---- Readers --------------------------------------------------------------------------------- */

/* Hold a version once more. Nothing is written unless a rival is at work, so that reading a
 * store which is at rest changes nothing in it. A site that cannot be written gets no lease. */
cairn_status leases_hold(struct tier *tier, const struct version *version, cairn_error *error);

/* Local. Undo one leases_hold() of that version, if there was one. */
void leases_release(struct tier *tier, uint64_t version_id);

/* Local. A version that this tier holds, as it was at that time and without its annotations, or
 * NULL. All ranks get the same answer. */
const struct version *leases_held(const struct tier *tier, uint64_t version_id);

/* Local. Append the ids of the versions that anyone, this tier too, holds in one of its sites. */
void leases_list_held(const struct tier *tier, struct volume *volume, struct buffer *version_ids);

/* A reader whose version is pruned in spite of all starts over, and gives up after this often. */
enum { MOST_RESTARTS = 8 };
cairn_status fail_outrun(cairn_error *error);

#endif
