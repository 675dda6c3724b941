/* The merge joins the descriptions of what each rank holds (description.h) into one layout. */
#ifndef CAIRN_MODEL_MERGE_H
#define CAIRN_MODEL_MERGE_H

#include "model/layout.h"

/* Check the ranks' descriptions against each other, and share the writing of each replicated shard
 * among the ranks that hold it. Time and memory are linear in the number of shards.
 *
 * `layout` must be zeroed, and needs layout_clear() also after a failure. The result is only fit
 * for layout_encode(); decode those bytes to get a layout with every field set. */
cairn_status merge_layout(struct layout *layout, const struct reader *descriptions, size_t ranks,
                          cairn_error *error);

#endif
