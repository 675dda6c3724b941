/* Pruning deletes the data that a retention policy does not keep, in the store's own tier alone. */
#ifndef CAIRN_OPERATIONS_PRUNE_H
#define CAIRN_OPERATIONS_PRUNE_H

#include "operations/store.h"

cairn_status prune(cairn_store *store, const cairn_prune_options *options,
                   cairn_verdicts **verdicts, cairn_error *error);

#endif
