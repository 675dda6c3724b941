/* Adding up what the ranks found while writing, in bytes that grow with the tensors and not with
 * the shards. */
#ifndef CAIRN_SAVE_REDUCE_H
#define CAIRN_SAVE_REDUCE_H

#include "operations/store.h"

/* Fill a zeroed table's lengths and statistics, and sum `file_bytes` over the ranks.
 * CAIRN_MISMATCH names replicas that differ. */
cairn_status reduce_workloads(cairn_store *store, cairn_status status,
                              const struct workload *workload, struct table *table,
                              uint64_t *file_bytes, cairn_error *error);

#endif
