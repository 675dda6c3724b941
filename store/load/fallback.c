#include "load/fallback.h"

/* How often a reader starts over when a writer prunes what it was reading. */
enum { MOST_RESTARTS = 8 };

/* Readers take no lock, so what looks like damage may be a version that has just been pruned. */
static cairn_status was_pruned(struct tier *tier, struct version version, bool *pruned,
                               cairn_error *error) {
    cairn_error failure;
    cairn_status status = tier_refresh(tier, &failure);
    if (status != CAIRN_OK) *error = failure;
    const struct version *now = catalog_version(tier_catalog(tier), version.number);
    *pruned = now == NULL || now->id != version.id || now->has_data != version.has_data;
    return status;
}

static const struct version *older_with_data(const struct catalog *catalog, uint64_t number) {
    const struct version *version = catalog_version(catalog, number);
    while (version != NULL && !version->has_data) version = catalog_parent(catalog, version);
    return version;
}

/* Sets `pruned` if the caller should start over. */
static cairn_status attempt_line(struct tier *tier, struct attempt *attempt, bool *pruned,
                                 cairn_error *error) {
    const struct version *version = NULL;
    cairn_status status = selector_resolve(attempt->selector, tier_catalog(tier),
                                           attempt->needs_data, &version, error);
    if (status != CAIRN_OK) return status;
    while (version != NULL) {
        struct version tried = *version;
        status = attempt->run(attempt->context, tier, version, error);
        if (status != CAIRN_DAMAGED) return status;
        status = was_pruned(tier, tried, pruned, error);
        if (status != CAIRN_OK) return status;
        if (*pruned || attempt->selector->kind != SELECT_LATEST) return CAIRN_DAMAGED;
        if (attempt->fallback.status == CAIRN_OK) attempt->fallback = *error;
        version = older_with_data(tier_catalog(tier), tried.parent);
    }
    *error = attempt->fallback;
    return CAIRN_DAMAGED;
}

static cairn_status attempt_store(struct tier *tier, struct attempt *attempt, cairn_error *error) {
    cairn_error before = attempt->fallback;
    for (int restarts = 0; restarts <= MOST_RESTARTS; restarts++) {
        bool pruned = false;
        attempt->fallback = before;
        cairn_status status = attempt_line(tier, attempt, &pruned, error);
        if (status != CAIRN_DAMAGED || !pruned) return status;
    }
    return fail(error, CAIRN_CONFLICT,
                "versions are pruned faster than they can be read; tag one, and read that");
}

static cairn_status attempt_archive(struct tier *archive, struct attempt *attempt,
                                    cairn_error *error) {
    cairn_error own = *error;
    cairn_status status = tier_refresh(archive, error);
    if (status == CAIRN_OK) status = attempt_store(archive, attempt, error);
    if (status == CAIRN_EMPTY) *error = own;
    if (status != CAIRN_EMPTY && status != CAIRN_OK) error_prefix(error, "in the archive: ");
    return status == CAIRN_EMPTY ? own.status : status;
}

/* Nodes that a job comes back to may hold less than it archived from others in between. An archive
 * that cannot be read must not keep the job from its own directories. */
static cairn_status find_archive_ahead(struct tier *tier, struct tier *archive, bool *ahead,
                                       cairn_error *error) {
    cairn_status status = tier_refresh(archive, error);
    *ahead = status == CAIRN_OK && lineage_is_behind(tier_catalog(tier), tier_catalog(archive));
    if (status == CAIRN_OK || status == CAIRN_NO_MEMORY || group_is_broken(tier_group(tier)))
        return status;
    handle_warn(tier_handle(tier), "the archive cannot be read: %s", error->message);
    return CAIRN_OK;
}

cairn_status attempt_versions(struct tier *tier, struct tier *archive, struct attempt *attempt,
                              cairn_error *error) {
    cairn_status status = tier_refresh(tier, error);
    bool is_latest = attempt->selector->kind == SELECT_LATEST;
    bool ahead = false;
    if (status == CAIRN_OK && archive != NULL && tier_catalog(tier)->head != 0) {
        status = find_archive_ahead(tier, archive, &ahead, error);
    }
    if (status != CAIRN_OK) return status;
    if (ahead) {
        status = attempt_store(archive, attempt, error);
        if (status == CAIRN_OK)
            handle_warn(tier_handle(tier),
                        "the archive is ahead of these directories, and was used");
    }
    if (!ahead || status == CAIRN_NOT_FOUND || status == CAIRN_DAMAGED) {
        status = attempt_store(tier, attempt, error);
    }
    bool lost = status == CAIRN_DAMAGED && is_latest;
    if (archive != NULL && !ahead && (status == CAIRN_EMPTY || lost)) {
        status = attempt_archive(archive, attempt, error);
    }
    if (attempt->fallback.status == CAIRN_OK) return status;
    if (status == CAIRN_OK) {
        handle_warn(tier_handle(tier), "fell back to an older version: %s",
                    attempt->fallback.message);
    } else if (status == CAIRN_MISMATCH) {
        error_append(error, "; this was a fallback: %s", attempt->fallback.message);
    }
    return status;
}
