/* The verbs that wait for an archive. */
#ifndef CAIRN_OPERATIONS_ARCHIVING_H
#define CAIRN_OPERATIONS_ARCHIVING_H

#include "history/selector.h"
#include "operations/store.h"

/* Wait until the archive has all that is due, and then let the nodes prune what they kept for it.
 */
cairn_status archiving_wait(cairn_store *store, cairn_error *error);

/* Copy one version or, if `selector` is NULL, all that the nodes have. Only rank 0 uses `address`.
 */
cairn_status archiving_copy(cairn_store *store, const struct selector *selector,
                            const char *address, cairn_error *error);

#endif
