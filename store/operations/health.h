/* Verifying and repairing. Both give CAIRN_DAMAGED, and still a result, if there are faults. */
#ifndef CAIRN_OPERATIONS_HEALTH_H
#define CAIRN_OPERATIONS_HEALTH_H

#include "history/selector.h"
#include "operations/store.h"

/* With a NULL selector, everything. */
cairn_status health_verify(cairn_store *store, const struct selector *selector,
                           cairn_health **health, cairn_error *error);
cairn_status health_repair(cairn_store *store, const char *keep, cairn_health **health,
                           cairn_error *error);

#endif
