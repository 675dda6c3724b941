#include "operations/rollback.h"

#include "history/partial.h"
#include "load/fallback.h"
#include "load/load.h"
#include "operations/edit.h"
#include "sites/inventory_gather.h"

/* The `run` of an attempt: the version must be whole, also where the state wants only a part. */
static cairn_status check_and_load(void *context, struct tier *source,
                                   const struct version *version, cairn_error *error) {
    struct load *load = context;
    cairn_status status = check_complete(source, version, error);
    if (status == CAIRN_DAMAGED) explain_broken_head(version, error);
    if (status != CAIRN_OK) return status;
    if (load->request.state != NULL) return load_version(load, source, version, error);
    return group_vote(tier_group(source), load_begin_report(load, source, version, error), error);
}

/* Local. With no state to say what a resume needs, "clean", "min:" and "max:" mean a version that
 * has it all. A clean partial one may lead back to a bad full one. */
static void prefer_full(struct attempt *attempt, const struct catalog *catalog) {
    struct selector among_full = *attempt->selector;
    among_full.only_full = true;
    const struct version *full = NULL;
    cairn_error ignored;
    if (!selector_chooses(&among_full) || among_full.kind == SELECT_LATEST ||
        selector_resolve(&among_full, catalog, NULL, true, &full, &ignored) != CAIRN_OK)
        return;
    attempt->among_full = among_full;
    attempt->selector = &attempt->among_full;
}

/* Local. */
static void warn_if_partial(cairn_store *store) {
    const struct catalog *catalog = tier_catalog(store->nodes);
    const struct version *head = catalog_head(catalog);
    if (!version_is_partial(catalog, head)) return;
    const struct version *full = catalog_full_before(catalog, head);
    if (full == NULL) {
        handle_warn(store->handle,
                    "%s is partial and no full version before it has data, so a job that needs "
                    "more cannot resume",
                    version_text(head).text);
    } else {
        handle_warn(store->handle, "%s is partial, so a job that needs more resumes from %s%s",
                    version_text(head).text, version_text(full).text,
                    full->clean ? "" : ", which is not clean");
    }
}

static cairn_status move_head(cairn_store *store, struct change *change, void *context,
                              cairn_error *error) {
    struct attempt *attempt = context;
    const struct version *version = NULL;
    const struct load *load = attempt->context;
    cairn_status status = CAIRN_OK;
    if (load->request.state == NULL) prefer_full(attempt, &change->next);
    do {
        status = edit_select(store, change, attempt->selector, true, &version, error);
        if (status == CAIRN_OK)
            status = attempt_version(store->nodes, store->archive, attempt, version, error);
    } while (attempt_pass_over(attempt, &change->next, status, error));
    attempt_tell_passing_over(attempt, store->handle, status, error);
    if (status != CAIRN_OK) return status;
    change_roll_back(change, version->number);
    /* A job that restarts on empty nodes should find this very version. */
    archive_amend(store->archive, &change->next, version->number);
    return CAIRN_OK;
}

cairn_status roll_back(cairn_store *store, const struct selector *selector, cairn_state *state,
                       const cairn_load_options *options, cairn_report **report,
                       cairn_error *error) {
    struct load load = {.committer = store->committer};
    struct attempt attempt = {selector, true, check_and_load, .context = &load};
    struct change change = {.kind = CHANGE_EDIT};
    cairn_status status =
        state != NULL ? load_begin(&load, store->committer, state, options, error) : CAIRN_OK;
    load.attempt = &attempt;
    if (status == CAIRN_OK) status = archive_hold_retention(store->archive, error);
    if (status == CAIRN_OK && store->archive != NULL) status = store_refresh(store, error);
    if (status == CAIRN_OK) status = edit_run(store, &change, move_head, &attempt, error);
    archive_release_retention(store->archive);

    if (status == CAIRN_OK) {
        committer_continue_from(store->committer, catalog_head(tier_catalog(store->nodes)));
        if (state == NULL) warn_if_partial(store);
        status = archive_confirm_head(store->archive, error);
    }
    if (status == CAIRN_OK && archive_needs_relay(store->archive))
        status = archive_relay(store->archive, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot roll back: ");
    load_end(&load, status, report, error);
    return status;
}
