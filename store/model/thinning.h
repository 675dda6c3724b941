/* Thinning deletes all of an old version but the tensors that a retention policy's `thin_to` names.
 * The others are its extra tensors.
 *
 * Files are never rewritten, so a save under such a policy keeps the two kinds apart. Each rank
 * then has two slots: its own number, and for extra tensors that number plus the number of ranks.
 */
#ifndef CAIRN_MODEL_THINNING_H
#define CAIRN_MODEL_THINNING_H

#include "base/digest.h"
#include "model/rules.h"
#include "model/table.h"

/* Identifies a list of names. 0 only for NULL. */
static inline uint64_t thinning_id(const char *thin_to) {
    return thin_to != NULL ? digest_of(thin_to).low | 1 : 0;
}

static inline bool tensor_is_extra(const struct layout *layout, const struct tensor *tensor) {
    return tensor->shard_count > 0 && tensor->shards[0].writers[0] >= layout->ranks;
}

/* Give the extra slots every tensor that `thin_to` does not name, as saved or after the rewrite
 * `rules`. There are none if `thin_to` is NULL or names no tensor. The layout's hash is left as it
 * was. */
cairn_status thinning_divide(struct layout *layout, const char *thin_to, const struct rules *rules,
                             bool *names_any, cairn_error *error);

/* Empty the bundles of the extra slots, in the table of a version that so many ranks saved. */
void table_thin(struct table *table, uint32_t ranks);

#endif
