/* The reduction is the collective step that combines what the ranks found while writing:
 * statistics, the lengths of values, and whether replicas are equal. Its size grows with the number
 * of tensors, and not with the number of shards. */
#ifndef CAIRN_SAVE_REDUCE_H
#define CAIRN_SAVE_REDUCE_H

#include "group/group.h"
#include "model/table.h"
#include "save/workload.h"

/* Fill a zeroed table's lengths and statistics, and sum `file_bytes` over the ranks.
 * CAIRN_MISMATCH names replicas that differ. */
cairn_status reduce_workloads(struct group *group, cairn_status status, const struct layout *layout,
                              const struct workload *workload, struct table *table,
                              uint64_t *file_bytes, cairn_error *error);

#endif
