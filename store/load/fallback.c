#include "load/fallback.h"

#include "history/partial.h"
#include "sites/leases.h"
#include "sites/pages.h"

static cairn_status fail_elsewhere(const struct archive *archive, const struct catalog *catalog,
                                   const struct version *version, cairn_error *error) {
    error_set(error, CAIRN_DAMAGED, "%s is not on these nodes, and ", version_text(version).text);
    if (version->data[OTHER_TIER] != DATA_WHOLE) {
        error_append(error, "not in the archive");
    } else if (!catalog->reads_archive) {
        error_append(error, "the archive that has it was not named (archive, --archive)");
    } else {
        const cairn_error *outage = archive_outage(archive);
        error_append(error, "the archive cannot be read: %s",
                     outage != NULL ? outage->message : "it is gone");
    }
    return CAIRN_DAMAGED;
}

const char *attempt_explanation(const struct attempt *attempt) {
    if (attempt->fallback.status != CAIRN_OK) return attempt->fallback.message;
    return attempt->passed_over.status != CAIRN_OK ? attempt->passed_over.message : NULL;
}

static bool lacks_a_name(cairn_status status, const cairn_error *error) {
    return status == CAIRN_MISMATCH && error->cause == CAIRN_CAUSE_PARTIAL;
}

bool attempt_pass_over(struct attempt *attempt, const struct catalog *catalog, cairn_status status,
                       const cairn_error *error) {
    struct selector among_full = *attempt->selector;
    if (!lacks_a_name(status, error) || !selector_chooses(&among_full) || among_full.only_full)
        return false;
    among_full.only_full = true;
    const struct version *full = NULL;
    cairn_error ignored;
    if (selector_resolve(&among_full, catalog, NULL, false, &full, &ignored) != CAIRN_OK)
        return false;
    attempt->passed_over = *error;
    if (attempt->fallback.status != CAIRN_OK)
        error_append(&attempt->passed_over, "; this was a fallback: %s", attempt->fallback.message);
    attempt->among_full = among_full;
    attempt->selector = &attempt->among_full;
    return true;
}

void attempt_tell_passing_over(const struct attempt *attempt, struct handle *handle,
                               cairn_status status, cairn_error *error) {
    if (attempt->passed_over.status == CAIRN_OK) return;
    if (status == CAIRN_OK) {
        handle_warn(handle, "passed over partial versions: %s", attempt->passed_over.message);
    } else {
        error_append(error, "; partial versions were passed over");
    }
}

cairn_status attempt_version(struct tier *nodes, const struct archive *archive,
                             const struct attempt *attempt, const struct version *version,
                             cairn_error *error) {
    const struct catalog *catalog = tier_catalog(nodes);
    bool tries_nodes = !attempt->needs_data || version_is_kept(version);
    cairn_status status =
        tries_nodes ? attempt->run(attempt->context, nodes, version, error) : CAIRN_DAMAGED;
    struct tier *source = archive_tier(archive);
    bool only_archive_is_full = version->thinned[OWN_TIER] && !version_is_thinned(catalog, version);
    if (lacks_a_name(status, error) && only_archive_is_full && source != NULL)
        return attempt->run(attempt->context, source, version, error);
    if (status != CAIRN_DAMAGED) return status;

    if (source == NULL || (attempt->needs_data && !version_is_in_archive(catalog, version))) {
        /* With an archive, it is routine that a version stayed behind on other nodes. */
        bool is_routine =
            !version_is_whole(version) && (catalog->has_archive || catalog->reads_archive);
        return !tries_nodes || (is_routine && attempt->needs_data)
                   ? fail_elsewhere(archive, catalog, version, error)
                   : status;
    }
    cairn_error damage = *error;
    status = attempt->run(attempt->context, source, version, error);
    if (status == CAIRN_DAMAGED) error_prefix(error, "in the archive: ");
    if (lacks_a_name(status, error) && !version_is_partial(catalog, version)) {
        *error = damage;
        return CAIRN_DAMAGED;
    }
    if (status == CAIRN_OK && attempt->needs_data && version_is_whole(version)) {
        handle_warn(tier_handle(nodes), "%s; the archive's copy was used", damage.message);
    }
    return status;
}

/* Readers take no lock, so what looks like damage may be a version that has just been pruned. */
static cairn_status was_pruned(struct tier *nodes, struct archive *archive,
                               const struct version *tried, bool *pruned, cairn_error *error) {
    cairn_error failure;
    cairn_status status = archive_refresh(archive, nodes, &failure);
    if (status != CAIRN_OK) *error = failure;
    const struct version *now = catalog_find(tier_catalog(nodes), tried->id);
    *pruned = now == NULL;
    for (int tier = 0; tier < TIERS && now != NULL; tier++) {
        *pruned |= now->data[tier] == DATA_PRUNED && tried->data[tier] != DATA_PRUNED;
        *pruned |= now->thinned[tier] && !tried->thinned[tier];
    }
    return status;
}

static const struct version *older_with_data(const struct catalog *catalog,
                                             const struct version *version, bool only_full) {
    while ((version = catalog_parent(catalog, version)) != NULL) {
        if (only_full && version_is_partial(catalog, version)) continue;
        if (version_is_kept(version) || version_is_in_archive(catalog, version)) break;
    }
    return version;
}

struct tier *tier_holding(struct tier *nodes, const struct archive *archive,
                          const struct selector *selector) {
    if (selector->kind != SELECT_ID) return NULL;
    if (leases_held(nodes, selector->number) != NULL) return nodes;
    struct tier *other = archive_tier(archive);
    return other != NULL && leases_held(other, selector->number) != NULL ? other : NULL;
}

/* Local. CAIRN_NOT_FOUND if this handle holds more of the selector's version than thinning left. */
static cairn_status check_not_thinned(struct tier *nodes, const struct archive *archive,
                                      const struct selector *selector,
                                      const struct version *version, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(nodes);
    const struct tier *tier = tier_holding(nodes, archive, selector);
    if (tier == NULL || !version_is_thinned(catalog, version) ||
        version_is_thinned(catalog, leases_held(tier, version->id)))
        return CAIRN_OK;
    return fail(error, CAIRN_NOT_FOUND, "%s was thinned while it was held",
                version_text(version).text);
}

/* The selector's version has been pruned or thinned, as `error` says. If this handle holds it, its
 * files may still be there. */
static cairn_status attempt_held(struct tier *nodes, struct archive *archive,
                                 const struct attempt *attempt, cairn_error *error) {
    struct tier *tier = tier_holding(nodes, archive, attempt->selector);
    if (tier == NULL) return CAIRN_NOT_FOUND;
    const struct version *held = leases_held(tier, attempt->selector->number);
    cairn_error pruned = *error;
    cairn_status status = attempt_version(nodes, archive, attempt, held, error);
    if (status != CAIRN_DAMAGED) return status;
    *error = pruned;
    return CAIRN_NOT_FOUND;
}

/* Sets `pruned` if the caller should start over. */
static cairn_status attempt_line(struct tier *nodes, struct archive *archive,
                                 struct attempt *attempt, bool *pruned, cairn_error *error) {
    bool falls_back = attempt->selector->kind == SELECT_LATEST;
    const struct version *version = NULL;
    cairn_status status = tier_select(nodes, tier_catalog(nodes), attempt->selector,
                                      attempt->needs_data && !falls_back, &version, error);
    if (status == CAIRN_OK)
        status = check_not_thinned(nodes, archive, attempt->selector, version, error);
    if (status == CAIRN_NOT_FOUND) return attempt_held(nodes, archive, attempt, error);
    while (status == CAIRN_OK && version != NULL) {
        struct version tried = *version;
        /* A writer may also have moved its index into a page. */
        bool was_expected = version_has_data(tier_catalog(nodes), version) ||
                            (!attempt->needs_data && version->page == 0);
        status = attempt_version(nodes, archive, attempt, version, error);
        if (status != CAIRN_DAMAGED) return status;
        status = was_expected ? was_pruned(nodes, archive, &tried, pruned, error) : CAIRN_OK;
        if (status != CAIRN_OK) return status;
        if (*pruned || !falls_back) return CAIRN_DAMAGED;
        if (attempt->fallback.status == CAIRN_OK) attempt->fallback = *error;
        version = older_with_data(tier_catalog(nodes), catalog_find(tier_catalog(nodes), tried.id),
                                  attempt->selector->only_full);
    }
    if (status != CAIRN_OK) return status;
    *error = attempt->fallback;
    return CAIRN_DAMAGED;
}

/* A run that leaves its nodes before anything is archived can only begin again. That is so only if
 * the archive says so, and if the data is elsewhere rather than damaged. */
static bool must_start_afresh(const struct tier *nodes, const struct archive *archive,
                              const struct attempt *attempt) {
    const struct catalog *catalog = tier_catalog(nodes);
    if (attempt->selector->kind != SELECT_LATEST || archive_tier(archive) == NULL) return false;
    if (attempt->has_changed_buffers != NULL && *attempt->has_changed_buffers) return false;
    bool has_left_nodes = tier_listed_count(nodes) < catalog->directory_count || catalog->unsettled;
    for (const struct version *v = catalog_head(catalog); v != NULL;
         v = catalog_parent(catalog, v)) {
        if (v->data[OTHER_TIER] > DATA_DUE || (version_is_whole(v) && !has_left_nodes))
            return false;
    }
    return true;
}

static cairn_status attempt_until_settled(struct tier *nodes, struct archive *archive,
                                          struct attempt *attempt, cairn_error *error) {
    for (int restarts = 0; restarts <= MOST_RESTARTS; restarts++) {
        bool pruned = false;
        error_clear(&attempt->fallback);
        cairn_status status = attempt_line(nodes, archive, attempt, &pruned, error);
        if (attempt_pass_over(attempt, tier_catalog(nodes), status, error)) continue;
        if (status != CAIRN_DAMAGED || !pruned) return status;
    }
    return fail_outrun(error);
}

cairn_status explain_empty_nodes(const struct archive *archive, cairn_error *error) {
    const cairn_error *outage = archive_outage(archive);
    if (outage == NULL) return CAIRN_EMPTY;
    *error = *outage;
    error_prefix(error, "the nodes have no checkpoint, and the archive cannot be read: ");
    return error_status(error);
}

cairn_status attempt_selected(struct tier *nodes, struct archive *archive, struct attempt *attempt,
                              cairn_error *error) {
    cairn_status status = archive_refresh(archive, nodes, error);
    if (status == CAIRN_OK) status = attempt_until_settled(nodes, archive, attempt, error);
    attempt_tell_passing_over(attempt, tier_handle(nodes), status, error);
    if (status == CAIRN_EMPTY) return explain_empty_nodes(archive, error);
    const cairn_error *outage = archive_outage(archive);
    if (attempt->fallback.status == CAIRN_OK) return status;
    if (status == CAIRN_OK) {
        handle_warn(tier_handle(nodes), "fell back to an older version: %s",
                    attempt->fallback.message);
    } else if (status == CAIRN_MISMATCH) {
        error_append(error, "; this was a fallback: %s", attempt->fallback.message);
    } else if (status == CAIRN_DAMAGED && must_start_afresh(nodes, archive, attempt)) {
        status = fail(error, CAIRN_EMPTY,
                      "the run has no checkpoint on these nodes, and had archived none: %s",
                      attempt->fallback.message);
        handle_warn(tier_handle(nodes), "starting afresh: %s", error->message);
    } else if (status == CAIRN_DAMAGED && outage != NULL) {
        error_append(error, "; the archive cannot be read: %s", outage->message);
    }
    return status;
}
