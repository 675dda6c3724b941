/* Choosing where to read a version from: the nodes if it is whole there, and otherwise the archive.
 * "latest" falls back along the head's line to the first version that is whole in either. */
#ifndef CAIRN_LOAD_FALLBACK_H
#define CAIRN_LOAD_FALLBACK_H

#include "archive/archive.h"
#include "history/selector.h"

/* Something done with one version, which may be done again with another. */
struct attempt {
    const struct selector *selector;
    bool needs_data; /* Not only the index. */
    /* `version` is in the nodes' catalog, and `source` is the tier to read it from. */
    cairn_status (*run)(void *context, struct tier *source, const struct version *version,
                        cairn_error *error);
    void *context;
    const bool *has_changed_buffers; /* May be NULL. */
    cairn_error fallback;            /* Set, before `run` is called, once the head has failed. */
};

/* Run the attempt on one version, in each tier that may have it until that succeeds. */
cairn_status attempt_version(struct tier *nodes, const struct archive *archive,
                             const struct attempt *attempt, const struct version *version,
                             cairn_error *error);

/* Refresh, and run the attempt on the version that its selector names. If that is pruned meanwhile,
 * it is chosen anew. */
cairn_status attempt_selected(struct tier *nodes, struct archive *archive, struct attempt *attempt,
                              cairn_error *error);

#endif
