#include "commit/change.h"

#include "commit/committer_private.h"
#include "commit/garbage.h"
#include "commit/publish.h"
#include "redundancy/restore.h"

static bool needs_whole_store(const struct tier *tier, const struct change *change) {
    return tier_options(tier)->whole_store && change->kind != CHANGE_ARCHIVE;
}

static cairn_status check_visible(const struct tier *tier, const struct change *change,
                                  cairn_error *error) {
    bool may_create = change->kind != CHANGE_EDIT && change->kind != CHANGE_REPAIR;
    if (tier_catalog(tier)->id == 0 && !may_create) {
        return fail(error, CAIRN_EMPTY, "no version has been saved");
    }
    size_t listed = tier_catalog(tier)->directory_count;
    if (!needs_whole_store(tier, change) || change->kind == CHANGE_REPAIR) return CAIRN_OK;
    if (tier_listed_count(tier) == listed) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "only %zu of the store's %zu directories are visible; name them all (--dir, or "
                "cairn-mpi) or, if the others are gone for good, run `cairn repair` first",
                tier_listed_count(tier), listed);
}

static cairn_status check_position(struct committer *committer, cairn_error *error) {
    const struct tier *tier = committer->tier;
    uint64_t move = tier_catalog(tier)->head_move;
    if (move != 0 && move == committer->doubtful_move) committer->head_move = move;
    if (!committer->has_position || move == committer->head_move) return CAIRN_OK;
    const struct version *head = catalog_head(tier_catalog(tier));
    error_set(error, CAIRN_CONFLICT,
              head != NULL ? "another writer has moved the head" : "the store has been deleted");
    if (head != NULL) {
        error_append(error, " to %s", version_text(head).text);
    }
    error_append(error, " since this job last loaded or saved; load, and then go on");
    return CAIRN_CONFLICT;
}

/* The empty catalog of an interrupted creation gives way when the store is to have another id. */
static void create_if_absent(struct tier *tier, const struct change *change) {
    const struct catalog *catalog = tier_catalog(tier);
    bool id_is_given = change->store.low != 0;
    bool id_differs = id_is_given && !hash_equal(change->store, catalog->store);
    if (catalog->id != 0 && (catalog->generation > 0 || !id_differs)) return;
    tier_begin_store(tier, id_is_given ? change->store : tier_derive_id(tier, "store", 0));
}

/* Local. */
static cairn_status prepare_sites(struct tier *tier, struct change *change, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(tier);
    size_t count = tier_site_count(tier);
    change->steady = !catalog->unsettled && count == catalog->directory_count &&
                     tier_listed_count(tier) == count;
    tier_name_sites(tier);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < count; i++) {
        const struct site *site = tier_site(tier, i);
        change->steady &= site->is_current;
        if (!tier_leads(tier, site)) continue;
        garbage_remove_unfinished(site->volume, 0);
        if (!site->has_catalog && status == CAIRN_OK)
            status = publish_first_catalog(tier, site, error);
        /* A job that was killed while it created the store may not have synced its catalog. */
        if (site->has_catalog && catalog->generation == 0 && status == CAIRN_OK)
            status = volume_sync(site->volume, "", error);
    }
    tier_note_joined(tier);
    return status;
}

static cairn_status publish_next(struct tier *tier, struct change *change, cairn_error *error) {
    bool may_use_reserve = change->kind != CHANGE_SAVE && change->kind != CHANGE_ARCHIVE;
    size_t size = 0;
    cairn_status status = publish_catalog(tier, &change->next, may_use_reserve,
                                          &change->may_be_published, &size, error);
    if (change->may_be_published) change->committer->doubtful_move = change->next.head_move;
    if (status != CAIRN_OK) return status;
    tier_note_committed(tier, &change->next);
    if (change->kind != CHANGE_ARCHIVE) handle_note_settings_stored(tier_handle(tier));
    for (size_t i = 0; i < tier_site_count(tier) && change->kind != CHANGE_REPAIR; i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site)) garbage_collect(tier_catalog(tier), site->volume);
    }
    publish_renew_reserves(tier, size);
    return CAIRN_OK;
}

/* Local. */
static cairn_status draft_next(struct tier *tier, struct change *change, cairn_error *error) {
    struct catalog *next = &change->next;
    catalog_derive(next, tier_catalog(tier),
                   tier_derive_id(tier, "catalog", tier_catalog(tier)->generation).low);
    next->unsettled = false;
    next->directory_count = tier_site_count(tier);
    next->directories = arena_new(&next->arena, uint64_t, tier_site_count(tier));
    if (next->arena.failed) return fail_memory(error);
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        next->directories[i] = tier_site(tier, i)->id;
    }
    if (change->kind == CHANGE_ARCHIVE) return CAIRN_OK;
    if (tier_options(tier)->rules != NULL)
        next->rules = arena_string(&next->arena, tier_options(tier)->rules);
    if (tier_options(tier)->retention != NULL)
        catalog_set_retention(next, tier_options(tier)->retention);
    return next->arena.failed ? fail_memory(error) : CAIRN_OK;
}

/* What a killed job left may fill the room that this save needs. Files are deleted only under a
 * confirmed catalog that does not reach them, so that takes a change of its own. */
static cairn_status reclaim(struct tier *tier, struct change *change, cairn_error *error) {
    uint64_t garbage = 0;
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site)) garbage += garbage_count(tier_catalog(tier), site->volume);
    }
    cairn_status status = group_sum(tier_group(tier), CAIRN_OK, &garbage, error);
    if (status != CAIRN_OK || garbage == 0) return status;
    change->next.unsettled = !change->steady;
    change->kind = CHANGE_EDIT;
    status = publish_next(tier, change, error);
    change->kind = CHANGE_SAVE;
    if (status != CAIRN_OK) return status;
    change->may_be_published = false;
    return group_vote(tier_group(tier), draft_next(tier, change, error), error);
}

cairn_status change_begin(struct committer *committer, struct change *change, cairn_error *error) {
    struct tier *tier = committer->tier;
    change->committer = committer;
    bool is_repair = change->kind == CHANGE_REPAIR;
    cairn_status status = CAIRN_OK;
    /* Locking creates directories, which a change that is refused should not. */
    if ((change->kind != CHANGE_SAVE && change->kind != CHANGE_ARCHIVE) ||
        needs_whole_store(tier, change)) {
        status = tier_refresh(tier, error);
        if (status == CAIRN_OK) status = check_visible(tier, change, error);
        if (status != CAIRN_OK && !(is_repair && status == tier_refusal(tier)->status))
            return status;
    }
    /* Only a save or a repair adds a directory. To a tool's edit, one more is likely a typing
     * error. */
    bool edits = change->kind == CHANGE_EDIT || change->kind == CHANGE_CONFIGURE;
    bool only_listed =
        edits && needs_whole_store(tier, change) && tier_catalog(tier)->directory_count > 0;
    change->locked = true;
    status = tier_lock(tier, &(struct lock_request){only_listed, is_repair, change->keep}, error);
    if (status == CAIRN_OK) status = check_visible(tier, change, error);
    if (status == CAIRN_OK && !is_repair) status = check_position(committer, error);
    if (status != CAIRN_OK) return status;

    size_t absent = tier_catalog(tier)->directory_count - tier_listed_count(tier);
    if (absent > 0) {
        handle_warn(tier_handle(tier),
                    "%zu of the store's %zu directories cannot be seen, and will be left out",
                    absent, tier_catalog(tier)->directory_count);
    }
    create_if_absent(tier, change);
    change->save_id = tier_derive_id(tier, "save", 0).low;
    status = prepare_sites(tier, change, error);
    if (status == CAIRN_OK) status = draft_next(tier, change, error);
    status = group_vote(tier_group(tier), status, error);
    if (status == CAIRN_OK && change->kind == CHANGE_SAVE && !committer->has_reclaimed) {
        status = reclaim(tier, change, error);
        committer->has_reclaimed = status == CAIRN_OK;
    }
    return status;
}

cairn_status change_restore(struct change *change, const struct inventory *damaged,
                            uint64_t *copied, cairn_error *error) {
    struct tier *tier = change->committer->tier;
    cairn_status status = restore_redundancy(tier, &change->next, damaged, copied, error);
    if (status != CAIRN_NO_SPACE) return status;
    handle_warn(tier_handle(tier), "older versions are short of copies: %s", error->message);
    change->next.unsettled = true;
    return CAIRN_OK;
}

cairn_status change_commit(struct change *change, cairn_status status, cairn_error *error) {
    struct tier *tier = change->committer->tier;
    if (status == CAIRN_OK && change->next.arena.failed) status = fail_memory(error);
    status = group_vote(tier_group(tier), status, error);
    bool restores_itself = change->kind == CHANGE_REPAIR || change->kind == CHANGE_ARCHIVE;
    if (status == CAIRN_OK && !change->steady && !restores_itself) {
        uint64_t copied = 0;
        status = change_restore(change, NULL, &copied, error);
    }
    return status == CAIRN_OK ? publish_next(tier, change, error) : status;
}

void change_end(struct change *change) {
    if (change->committer == NULL) return;
    struct tier *tier = change->committer->tier;
    bool failed = change->next.id != 0;
    for (size_t i = 0; failed && i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (!tier_leads(tier, site)) continue;
        garbage_remove_unfinished(site->volume, change->may_be_published ? 0 : change->save_id);
    }
    catalog_clear(&change->next);
    if (!change->locked) return;
    tier_unlock(tier);
    /* So that no rank returns while another still holds a lock. The outcome is settled already. */
    cairn_error ignored;
    (void)group_vote(tier_group(tier), CAIRN_OK, &ignored);
}
