/* The spread of some data is how many independent copies of it there are, and in how many failure
 * domains. Sites that may be one directory count once, and so do hard links to one file.
 * All of it is local. */
#ifndef CAIRN_REDUNDANCY_SPREAD_H
#define CAIRN_REDUNDANCY_SPREAD_H

#include "model/inventory.h"
#include "sites/required_files.h"

struct spread {
    size_t copies;
    size_t domains;
};

/* Of the sites that hold the whole bundle, which must not be empty. */
struct spread spread_of_bundle(const struct tier *tier, const struct inventory *inventory,
                               const struct bundle *bundle);

/* The least of a version's bundles. Both numbers are SIZE_MAX if it has none. */
struct spread spread_of_version(const struct tier *tier, const struct inventory *inventory,
                                const struct version_files *files);

/* How many copies a version should have, in a store with the catalog's directories. */
size_t spread_copies_due(const struct catalog *catalog, const struct version *version);

/* Warn if the version has fewer than that. */
void spread_warn_if_short(const struct tier *tier, const struct inventory *inventory,
                          const struct version_files *files);

/* A digest of which sites share a domain, whatever the order of the sites and the names of the
 * domains. It is 0 if all do. Every site must have an id. */
cairn_status spread_digest_domains(const struct tier *tier, uint64_t *digest, cairn_error *error);

#endif
