/* Verifying and repairing. Both give CAIRN_DAMAGED, and still a result, if there are faults. */
#ifndef CAIRN_OPERATIONS_HEALTH_H
#define CAIRN_OPERATIONS_HEALTH_H

#include "operations/store.h"
#include "history/selector.h"

/* With a NULL selector, everything. */
cairn_status health_verify(cairn_store *store, const struct selector *selector,
                           cairn_health **health, cairn_error *error);
cairn_status health_repair(cairn_store *store, const char *keep, cairn_health **health,
                           cairn_error *error);

/* For those two: read every copy of one version of `catalog` or, if `only` is NULL, of all.
 * Faults are no failure here. `damaged` receives the copies that are not sound. */
cairn_status examine(cairn_store *store, const struct catalog *catalog, const struct version *only,
                     struct inventory *damaged, cairn_health **health, cairn_error *error);

#endif
