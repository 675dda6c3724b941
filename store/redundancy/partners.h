/* A partner is a directory that holds a further copy of another's new segments. */
#ifndef CAIRN_REDUNDANCY_PARTNERS_H
#define CAIRN_REDUNDANCY_PARTNERS_H

#include "model/table.h"
#include "sites/tier.h"

/* Copy the bundles of a version that is being saved until `version->copies` sites hold each. */
cairn_status copy_to_partners(struct tier *tier, const struct version *version,
                              const struct table *table, cairn_error *error);

#endif
