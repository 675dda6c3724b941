#include "history/partial.h"

bool version_is_thinned(const struct catalog *catalog, const struct version *version) {
    if (!version_is_in_archive(catalog, version))
        return version_is_kept(version) && version->thinned[OWN_TIER];
    return version->thinned[OTHER_TIER] &&
           (version->thinned[OWN_TIER] || !version_is_whole(version));
}

const struct version *catalog_full_here(const struct catalog *catalog,
                                        const struct version *version) {
    while (version != NULL && (!version_is_whole(version) || version_is_partial_here(version)))
        version = catalog_parent(catalog, version);
    return version;
}

const struct version *catalog_full_before(const struct catalog *catalog,
                                          const struct version *version) {
    do {
        version = catalog_parent(catalog, version);
    } while (version != NULL &&
             (!version_has_data(catalog, version) || version_is_partial(catalog, version)));
    return version;
}
