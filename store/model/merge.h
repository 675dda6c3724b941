/* From what each rank holds to one layout. */
#ifndef CAIRN_MODEL_MERGE_H
#define CAIRN_MODEL_MERGE_H

#include "model/layout.h"

/* Check the ranks' descriptions against each other, and divide replicas among their holders.
 * Into a zeroed layout, to be cleared whatever the status; it is complete only as an encoding.
 * Time and memory are linear in the number of shards. */
cairn_status merge_layout(struct layout *layout, const struct reader *descriptions, size_t ranks,
                          cairn_error *error);

#endif
