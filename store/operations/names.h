/* The canonical name of a tensor is the one that a load matches it by. */
#ifndef CAIRN_OPERATIONS_NAMES_H
#define CAIRN_OPERATIONS_NAMES_H

#include "operations/store.h"

/* Local. See cairn_canonical_name(). */
cairn_status canonical_name(cairn_store *store, const char *name, const cairn_load_options *options,
                            char **canonical, cairn_error *error);

#endif
