/* A base is a segment of a pruned version that a kept one refers to, for unchanged chunks or for
 * the chunks that its deltas start from. It stays until no kept version needs it. */
#ifndef CAIRN_OPERATIONS_HELD_BASES_H
#define CAIRN_OPERATIONS_HELD_BASES_H

#include "sites/tier.h"

/* Collective. Fill in what the verdicts say of bases, given the catalog with the verdicts applied.
 */
cairn_status held_bases_describe(struct tier *tier, const struct catalog *catalog,
                                 cairn_verdicts *verdicts, cairn_error *error);

#endif
