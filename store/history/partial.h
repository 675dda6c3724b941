/* A version is partial if it holds only a part of the training state, such as the weights, and
 * otherwise full. It is partial because its save said so, or because it has been thinned.
 *
 * Retention thins a version by deleting its extra slots, which hold the tensors that `thin_to` did
 * not name at the save (see model/thinning.h). Each tier thins on its own. */
#ifndef CAIRN_HISTORY_PARTIAL_H
#define CAIRN_HISTORY_PARTIAL_H

#include "history/catalog.h"

/* Whether it is partial in the catalog's own tier. */
static inline bool version_is_partial_here(const struct version *version) {
    return version->partial || version->thinned[OWN_TIER];
}

/* Whether every copy of its data that this handle can read has been thinned. */
bool version_is_thinned(const struct catalog *catalog, const struct version *version);

static inline bool version_is_partial(const struct catalog *catalog,
                                      const struct version *version) {
    return version->partial || version_is_thinned(catalog, version);
}

/* The version itself or its nearest ancestor that is full and whole in the catalog's own tier, or
 * NULL. */
const struct version *catalog_full_here(const struct catalog *catalog,
                                        const struct version *version);

/* The nearest ancestor that is full and has data, or NULL. */
const struct version *catalog_full_before(const struct catalog *catalog,
                                          const struct version *version);

#endif
