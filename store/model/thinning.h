/* Thinning deletes all of an old version but the tensors that a retention policy's `thin_to` names.
 * The others are its extra tensors.
 *
 * Files are never rewritten, so a save under such a policy keeps the two kinds apart. Each rank
 * then has two slots: its own number, and for extra tensors that number plus the number of ranks.
 */
#ifndef CAIRN_MODEL_THINNING_H
#define CAIRN_MODEL_THINNING_H

#include "base/digest.h"
#include "model/layout.h"

/* Identifies a list of names. 0 only for NULL. */
static inline uint64_t thinning_id(const char *thin_to) {
    return thin_to != NULL ? digest_of(thin_to).low | 1 : 0;
}

#endif
