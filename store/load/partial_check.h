/* Deciding whether a partial version (see history/partial.h) can serve a load, before it is bound.
 */
#ifndef CAIRN_LOAD_PARTIAL_CHECK_H
#define CAIRN_LOAD_PARTIAL_CHECK_H

#include "load/bind.h"

/* For the version in tier_index(source), as the nodes' `catalog` has it.
 *
 * CAIRN_MISMATCH with CAIRN_CAUSE_PARTIAL if it is partial there and lacks a wanted name. With
 * `allow_missing` that is so only if the load can get the name elsewhere: from the other tier or,
 * if it `may_pass_over` the version, from the last full one. */
cairn_status partial_check(struct tier *source, const struct catalog *catalog,
                           const struct version *version, const struct bind_request *request,
                           bool may_pass_over, cairn_error *error);

#endif
