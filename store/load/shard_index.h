/* A shard index finds the saved shards of a tensor that overlap a box, without looking at each.
 *
 * It is a binary tree of bounding boxes over the shards, in their order in the layout. That order
 * is by offset, so neighbours in it lie together, and a search takes about logarithmic time. */
#ifndef CAIRN_LOAD_SHARD_INDEX_H
#define CAIRN_LOAD_SHARD_INDEX_H

#include "model/layout.h"

struct shard_index;

/* For a tensor that is not per-rank. It lasts as long as the arena. NULL when out of memory. */
struct shard_index *shard_index_new(struct arena *arena, const struct tensor *tensor);

/* Append to `found` a pointer to each shard that overlaps `box`, in the layout's order. */
void shard_index_find(const struct shard_index *index, struct box box, struct buffer *found);

#endif
