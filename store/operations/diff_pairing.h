/* The first step of a diff: pair the tensors of two listings by canonical name, and classify each
 * pair as far as shapes, dtypes and statistics allow. Reads no tensor data. */
#ifndef CAIRN_OPERATIONS_DIFF_PAIRING_H
#define CAIRN_OPERATIONS_DIFF_PAIRING_H

#include "base/arena.h"
#include "cairn.h"

/* Returns the changes, sorted by canonical name, or NULL when out of memory. They lie in the arena
 * and point into the listings. CAIRN_UNCHANGED means that the pair's bytes must still be compared.
 * With `measure`, pairs whose statistics differ are left to that comparison too. */
cairn_change *diff_pair_tensors(struct arena *arena, const cairn_listing *before,
                                const cairn_listing *after, bool measure, size_t *count);

#endif
