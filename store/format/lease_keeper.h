/* A lease keeper has the leases that one open store has taken on this rank (see lease_files.h). A
 * thread of its own renews them, from the first lease until the keeper is freed. Any thread may
 * call it. */
#ifndef CAIRN_FORMAT_LEASE_KEEPER_H
#define CAIRN_FORMAT_LEASE_KEEPER_H

#include "format/lease_files.h"

struct lease_keeper;

/* NULL when out of memory. */
struct lease_keeper *lease_keeper_new(void);
/* Gives up every lease. NULL is allowed. */
void lease_keeper_free(struct lease_keeper *keeper);

/* Take a lease in `volume`, which must outlive it, unless the keeper has that kind and id there
 * already. Returns whether it is new. A lease that cannot be written, as on a full disk, is tried
 * again when it would be renewed. */
bool lease_keeper_take(struct lease_keeper *keeper, struct volume *volume,
                       const struct lease *lease);

/* Give up the leases with that id. */
void lease_keeper_give_up(struct lease_keeper *keeper, uint64_t id);

#endif
