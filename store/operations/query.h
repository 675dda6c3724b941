/* Questions that indexes answer, without tensor data. */
#ifndef CAIRN_OPERATIONS_QUERY_H
#define CAIRN_OPERATIONS_QUERY_H

#include "history/selector.h"
#include "operations/store.h"

cairn_status query_inspect(cairn_store *store, const struct selector *selector,
                           cairn_listing **listing, cairn_error *error);
cairn_status query_trace(cairn_store *store, const char *name, cairn_listing **listing,
                         cairn_error *error);
cairn_status query_first_bad(cairn_store *store, const char *name, cairn_listing **listing,
                             cairn_error *error);

#endif
