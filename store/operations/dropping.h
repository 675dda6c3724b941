/* Dropping chosen versions; see history/drop.h. */
#ifndef CAIRN_OPERATIONS_DROPPING_H
#define CAIRN_OPERATIONS_DROPPING_H

#include "history/selector.h"
#include "operations/store.h"

cairn_status drop_selected(cairn_store *store, const struct selector *selector,
                           const cairn_drop_options *options, cairn_verdicts **verdicts,
                           cairn_error *error);

#endif
