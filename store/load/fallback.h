/* Choosing the version that a selector names, and falling back to an older one if it is damaged. */
#ifndef CAIRN_LOAD_FALLBACK_H
#define CAIRN_LOAD_FALLBACK_H

#include "history/selector.h"
#include "sites/tier.h"

/* Something done with one version, which may be done again with another. */
struct attempt {
    const struct selector *selector;
    bool needs_data;
    /* On the store itself or on its archive. */
    cairn_status (*run)(void *context, struct tier *source, const struct version *version,
                        cairn_error *error);
    void *context;
    cairn_error fallback; /* Set, before `run` is called, once the head has failed. */
};

/* Refresh, and run the attempt on the version that answers to its selector. "latest" falls back
 * along the head's line and then to the archive, and a version pruned meanwhile is chosen anew. */
cairn_status attempt_versions(struct tier *tier, struct tier *archive, struct attempt *attempt,
                              cairn_error *error);

#endif
