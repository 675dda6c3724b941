/* A diff compares two versions tensor by tensor, by canonical name and by bytes. */
#ifndef CAIRN_OPERATIONS_DIFF_H
#define CAIRN_OPERATIONS_DIFF_H

#include "history/selector.h"
#include "operations/store.h"

/* With `measure`, also find the size of each change. */
cairn_status diff_versions(cairn_store *store, const struct selector *before,
                           const struct selector *after, bool measure, cairn_changes **changes,
                           cairn_error *error);

#endif
