/* Choosing where to read a version from: the nodes if it is whole there, and otherwise the archive.
 * "latest" falls back along the head's line to the first version that is whole in either.
 *
 * If a partial version lacks what the attempt wants, a selector that chooses passes over it, and
 * over all other partial versions. */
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
    cairn_error passed_over;         /* Likewise, once a partial version has been passed over. */
    struct selector among_full;      /* What `selector` then points at. */
};

/* Local. Why the version that is being tried is not the selector's first choice, or NULL. */
const char *attempt_explanation(const struct attempt *attempt);

/* Local. If the attempt failed only because its version is partial, and there is a full one to
 * choose, change its selector to do that and return true. */
bool attempt_pass_over(struct attempt *attempt, const struct catalog *catalog, cairn_status status,
                       const cairn_error *error);

/* Local. After the attempt has ended with that status, say so if it passed over partial versions.
 */
void attempt_tell_passing_over(const struct attempt *attempt, struct handle *handle,
                               cairn_status status, cairn_error *error);

/* Run the attempt on one version, in each tier that may have it until that succeeds. */
cairn_status attempt_version(struct tier *nodes, const struct archive *archive,
                             const struct attempt *attempt, const struct version *version,
                             cairn_error *error);

/* Local. The tier in which this handle holds the version that a selector names by its id, or NULL.
 */
struct tier *tier_holding(struct tier *nodes, const struct archive *archive,
                          const struct selector *selector);

/* Local. After CAIRN_EMPTY: an archive that cannot be read never means "no checkpoint", so its
 * error is given instead. */
cairn_status explain_empty_nodes(const struct archive *archive, cairn_error *error);

/* Refresh, and run the attempt on the version that its selector names. If that is pruned meanwhile,
 * it is chosen anew. */
cairn_status attempt_selected(struct tier *nodes, struct archive *archive, struct attempt *attempt,
                              cairn_error *error);

#endif
