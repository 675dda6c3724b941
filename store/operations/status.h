/* The status of a store: who writes to it, how safe its versions are, and what space it takes. It
 * is found from catalogs and listings alone, with no lock. */
#ifndef CAIRN_OPERATIONS_STATUS_H
#define CAIRN_OPERATIONS_STATUS_H

#include "operations/store.h"

cairn_status status_gather(cairn_store *store, cairn_store_status **result, cairn_error *error);

#endif
