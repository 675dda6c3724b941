/* To drain a directory is to copy what it holds to the others, and take it off the store's list. */
#ifndef CAIRN_OPERATIONS_DRAIN_H
#define CAIRN_OPERATIONS_DRAIN_H

#include "operations/store.h"

/* `names` are this rank's, for site_has_name(). Each must fit a site on some rank that gives it. */
cairn_status drain_directories(cairn_store *store, cairn_names names, cairn_error *error);

#endif
