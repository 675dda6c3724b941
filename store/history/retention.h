/* A retention policy says which versions keep their data in one tier. It counts only the versions
 * that are whole there. A missing version is kept if it would be, were it whole. */
#ifndef CAIRN_HISTORY_RETENTION_H
#define CAIRN_HISTORY_RETENTION_H

#include "history/catalog.h"

/* Where several reasons to keep a version hold, the last in this list is given. */
enum retention_reason {
    DROP_OLD,
    DROP_ABANDONED,
    KEEP_NO_POLICY,
    KEEP_FOR_ARCHIVE,
    KEEP_FULL,
    KEEP_YOUNG_BRANCH,
    KEEP_BRANCH_TIP,
    KEEP_EVERY,
    KEEP_BEST,
    KEEP_CLEAN,
    KEEP_LAST,
    KEEP_NEWEST,
    KEEP_DETACHED,
    KEEP_TAGGED,
    KEEP_HEAD
};

static inline bool retention_keeps(enum retention_reason reason) {
    return reason >= KEEP_NO_POLICY;
}

const char *retention_reason_text(enum retention_reason reason);

cairn_status retention_check(const cairn_retention *retention, cairn_error *error);

/* Add a policy, which may be NULL, to a digest. */
struct hash digest_retention(struct hash digest, const cairn_retention *retention);

/* Whether the policy keeps the best by a metric that no resident version has. */
bool retention_lacks_metric(const cairn_retention *retention, const struct catalog *catalog);

/* By catalog_place(); only those of versions that are kept now mean anything. NULL when out of
 * memory. */
enum retention_reason *retention_decide(const cairn_retention *retention,
                                        const struct catalog *catalog, struct arena *arena);

/* By catalog_place(), whether the policy would now thin the version, if it keeps it. NULL when out
 * of memory. */
bool *retention_decide_thinning(const cairn_retention *retention, const struct catalog *catalog,
                                struct arena *arena);

/* Mark what the policy does not keep as pruned, and what it thins as thinned. */
cairn_status retention_apply(const cairn_retention *retention, struct catalog *catalog,
                             cairn_error *error);

#endif
