#include "commit/change.h"

#include "commit/committer_private.h"
#include "commit/garbage.h"
#include "commit/publish.h"
#include "redundancy/presence.h"
#include "redundancy/restore.h"
#include "sites/refresh.h"

static struct tier *tier_of(const struct change *change) {
    return change->committer->tier;
}

/* Where there is no lock, a job may be saving right now, and its files look like garbage. A change
 * that need not delete anything then leaves them alone. */
static bool collects_garbage(const struct change *change, const struct site *site) {
    return tier_leads(tier_of(change), site) &&
           (!change->drops_nothing || volume_traits(site->address).has_locks);
}

/* Local. */
static cairn_status check_visible(const struct change *change, cairn_error *error) {
    const struct tier *tier = tier_of(change);
    const struct catalog *catalog = tier_catalog(tier);
    if (!catalog_has_store(catalog) &&
        (change->kind == CHANGE_EDIT || change->kind == CHANGE_REPAIR)) {
        return fail(error, CAIRN_EMPTY, "no version has been saved");
    }
    if (catalog->generation == 0 && change->kind == CHANGE_ARCHIVE && change->store.low == 0) {
        return fail(error, CAIRN_IO, "%s has lost its catalog", volume_address(tier_home(tier)));
    }
    if (!tier_options(tier)->whole_store || change->kind == CHANGE_REPAIR ||
        tier_listed_count(tier) == catalog->directory_count) {
        return CAIRN_OK;
    }
    return fail(error, CAIRN_INVALID,
                "only %zu of the store's %zu directories are visible; name them all (--dir, or "
                "cairn-mpi) or, if the others are gone for good, run `cairn repair` first",
                tier_listed_count(tier), catalog->directory_count);
}

/* Local. A move that is this handle's own is one whose commit failed, and took effect after all. */
static cairn_status check_position(struct committer *committer, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(committer->tier);
    struct position position = catalog_position(catalog);
    if (committer_owns(committer, position)) committer->position = position;
    if (!committer->has_position || position_equal(position, committer->position)) return CAIRN_OK;
    if (!catalog_has_store(catalog)) {
        error_set(error, CAIRN_CONFLICT, "the store has been deleted");
    } else if (catalog->head == 0) {
        error_set(error, CAIRN_CONFLICT, "another job has started on this store");
    } else {
        error_set(error, CAIRN_CONFLICT, "another writer has moved the head to %s",
                  version_text(catalog_head(catalog)).text);
    }
    error_append(error, " since this job last loaded or saved; load, and then go on");
    return CAIRN_CONFLICT;
}

/* New directories take the id of their archive, and a new archive that of its nodes. The empty
 * catalog of an interrupted creation gives way to that. */
static cairn_status create_if_absent(const struct change *change, cairn_error *error) {
    struct tier *tier = tier_of(change);
    const struct catalog *base = tier_base(tier);
    struct hash store = change->store.low != 0 ? change->store : tier_catalog(tier)->store;
    if (base != NULL && (base->generation > 0 || hash_equal(store, base->store))) return CAIRN_OK;
    return tier_begin_store(tier, store.low != 0 ? store : tier_derive_id(tier, "store", 0), error);
}

/* Local. */
static cairn_status prepare_sites(struct change *change, cairn_error *error) {
    struct tier *tier = tier_of(change);
    const struct catalog *catalog = tier_catalog(tier);
    size_t count = tier_site_count(tier);
    change->steady = !catalog->unsettled && count == catalog->directory_count &&
                     tier_listed_count(tier) == count;
    tier_name_sites(tier);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < count; i++) {
        const struct site *site = tier_site(tier, i);
        change->steady &= site->is_current;
        if (!tier_leads(tier, site) || status != CAIRN_OK) continue;
        if (collects_garbage(change, site)) garbage_remove_unfinished(catalog, site->volume, 0);
        if (!site->has_catalog) {
            status = publish_first_catalog(tier, site, error);
        } else if (site->slots[NEWEST_A].state == SLOT_SOUND &&
                   site->slots[NEWEST_A].commit != site->slots[NEWEST_B].commit) {
            /* A killed writer may not have synced the catalog that this change builds on. */
            status = volume_sync(site->volume, CATALOG_FOLDER, error);
        }
    }
    tier_note_joined(tier);
    return status;
}

/* Local. */
static cairn_status draft_next(struct change *change, cairn_error *error) {
    struct tier *tier = tier_of(change);
    struct catalog *next = &change->next;
    catalog_copy(next, tier_catalog(tier));
    change->base_position = catalog_position(tier_catalog(tier));
    change->base_epoch = tier_catalog(tier)->epoch;
    uint64_t generation = tier_next_generation(tier);
    bool continues_run = commit_id(next->run, next->generation) == change->committer->last_commit;
    lineage_advance(next, continues_run ? next->run : tier_derive_id(tier, "run", generation).low,
                    generation);
    next->unsettled = false;
    next->directory_count = tier_site_count(tier);
    next->directories = arena_new(&next->arena, uint64_t, next->directory_count);
    if (next->arena.failed) return fail_memory(error);
    for (size_t i = 0; i < next->directory_count; i++)
        next->directories[i] = tier_site(tier, i)->id;
    handle_apply_settings(tier_handle(tier), next);
    return next->arena.failed ? fail_memory(error) : CAIRN_OK;
}

/* The garbage of each site that this rank leads, by site. Sets `count` to that of all ranks. */
static cairn_status find_garbage(const struct change *change, struct garbage **garbage,
                                 uint64_t *count, cairn_error *error) {
    struct tier *tier = tier_of(change);
    *count = 0;
    *garbage = calloc(tier_site_count(tier), sizeof **garbage);
    for (size_t i = 0;
         *garbage != NULL && i < tier_site_count(tier) && change->kind != CHANGE_REPAIR; i++) {
        const struct site *site = tier_site(tier, i);
        if (collects_garbage(change, site))
            garbage_find(&(*garbage)[i], &change->next, site->volume);
        *count += garbage_count(&(*garbage)[i]);
    }
    return group_sum(tier_group(tier), *garbage != NULL ? CAIRN_OK : fail_memory(error), count,
                     error);
}

static void free_garbage(const struct tier *tier, struct garbage *garbage, bool delete_files) {
    for (size_t i = 0; garbage != NULL && i < tier_site_count(tier); i++) {
        if (delete_files) garbage_delete(&garbage[i], tier_volume(tier, i));
        garbage_free(&garbage[i]);
    }
    free(garbage);
}

static cairn_status publish_next(struct change *change, bool may_use_reserve, cairn_error *error) {
    struct tier *tier = tier_of(change);
    struct catalog *next = &change->next;
    struct garbage *garbage = NULL;
    uint64_t count = 0;
    size_t size = 0;
    cairn_status status = find_garbage(change, &garbage, &count, error);
    next->epoch += count > 0;
    if (status == CAIRN_OK)
        status =
            publish_catalog(tier, next, may_use_reserve, &change->may_be_published, &size, error);
    change->committer->last_commit =
        status == CAIRN_OK ? commit_id(next->run, next->generation) : 0;
    free_garbage(tier, garbage, status == CAIRN_OK);
    if (status != CAIRN_OK) return status;
    tier_note_committed(tier, next);
    handle_note_settings_stored(tier_handle(tier));
    publish_renew_reserves(tier, size);
    return CAIRN_OK;
}

cairn_status change_commit_early(struct change *change, cairn_error *error) {
    change->next.unsettled = !change->steady;
    struct group *group = tier_group(tier_of(change));
    cairn_status status =
        group_vote(group, change->next.arena.failed ? fail_memory(error) : CAIRN_OK, error);
    if (status == CAIRN_OK) status = publish_next(change, true, error);
    if (status != CAIRN_OK) return status;
    change->may_be_published = false;
    return group_vote(group, draft_next(change, error), error);
}

/* What a killed job left may fill the room that this save needs. Files are deleted only after a
 * commit that does not reach them, so that takes a commit of its own. */
static cairn_status reclaim(struct change *change, cairn_error *error) {
    struct garbage *garbage = NULL;
    uint64_t count = 0;
    cairn_status status = find_garbage(change, &garbage, &count, error);
    free_garbage(tier_of(change), garbage, false);
    if (status == CAIRN_OK && count > 0) status = change_commit_early(change, error);
    change->committer->has_reclaimed = status == CAIRN_OK;
    return status;
}

static cairn_status lock(struct change *change, cairn_error *error) {
    struct tier *tier = tier_of(change);
    bool is_repair = change->kind == CHANGE_REPAIR;
    bool whole_store = tier_options(tier)->whole_store;
    /* Locking creates directories, which a change that is refused should not. */
    if ((change->kind != CHANGE_SAVE && change->kind != CHANGE_ARCHIVE) || whole_store) {
        cairn_status status = tier_refresh(tier, error);
        if (status == CAIRN_OK) status = check_visible(change, error);
        if (status != CAIRN_OK && !(is_repair && status == tier_refusal(tier)->status))
            return status;
    }
    /* Only a save or a repair adds a directory. To a tool's edit, one more is likely a typing
     * error. */
    bool edits = change->kind == CHANGE_EDIT || change->kind == CHANGE_CONFIGURE;
    bool only_listed = edits && whole_store && tier_catalog(tier)->directory_count > 0;
    change->locked = true;
    cairn_status status =
        tier_lock(tier, &(struct lock_request){only_listed, is_repair, change->keep}, error);
    if (status == CAIRN_OK) status = check_visible(change, error);
    return status == CAIRN_OK && !is_repair ? check_position(change->committer, error) : status;
}

/* Local. */
static void warn_of_omissions(const struct tier *tier) {
    const struct catalog *catalog = tier_catalog(tier);
    size_t absent = catalog->directory_count - tier_listed_count(tier);
    if (absent > 0) {
        handle_warn(tier_handle(tier),
                    "%zu of the store's %zu directories cannot be seen, and will be left out",
                    absent, catalog->directory_count);
    }
    if (catalog->has_archive && !catalog->reads_archive && tier_options(tier)->whole_store) {
        handle_warn(tier_handle(tier),
                    "this store has an archive, which was not named (--archive); a job that starts "
                    "on other nodes will not see this change");
    }
}

cairn_status change_begin(struct committer *committer, struct change *change, cairn_error *error) {
    struct tier *tier = committer->tier;
    change->committer = committer;
    cairn_status status = lock(change, error);
    if (status != CAIRN_OK) return status;
    warn_of_omissions(tier);
    status = create_if_absent(change, error);
    if (status != CAIRN_OK) return status;
    change->save_id = tier_derive_id(tier, "save", 0).low;
    status = prepare_sites(change, error);
    if (status == CAIRN_OK) status = draft_next(change, error);
    status = group_vote(tier_group(tier), status, error);
    if (status == CAIRN_OK && (!change->steady || tier_met_damage(tier))) {
        status = presence_update(tier, &change->next, error);
    }
    if (status == CAIRN_OK && change->kind == CHANGE_SAVE && !committer->has_reclaimed)
        status = reclaim(change, error);
    return status;
}

/* A term that may have been claimed is begun again under its id, or the claim would fence the very
 * job that made it. Returns whether there is one. */
static bool resume_claimed_term(struct change *change) {
    const struct committer *committer = change->committer;
    bool resumes = committer->claims && committer->term.moves == 0 &&
                   position_equal(catalog_position(&change->next), committer->start);
    if (resumes) catalog_begin_term(&change->next, committer->term.term, false);
    return resumes;
}

static void begin_term(struct change *change, bool is_rollback) {
    struct committer *committer = change->committer;
    committer->term = (struct position){.term = tier_derive_id(committer->tier, "term", 0).low};
    committer->claims = !is_rollback;
    committer->start = catalog_position(&change->next);
    catalog_begin_term(&change->next, committer->term.term, is_rollback);
}

bool change_enter_term(struct change *change) {
    if (committer_owns(change->committer, catalog_position(&change->next))) return false;
    if (!resume_claimed_term(change)) begin_term(change, false);
    return true;
}

void change_roll_back(struct change *change, uint64_t number) {
    (void)resume_claimed_term(change);
    begin_term(change, true);
    catalog_move_head(&change->next, number);
}

cairn_status change_restore(struct change *change, const struct inventory *damaged,
                            uint64_t *copied, cairn_error *error) {
    cairn_status status =
        restore_redundancy(tier_of(change), &change->next, damaged, copied, error);
    if (status != CAIRN_NO_SPACE) return status;
    handle_warn(tier_handle(tier_of(change)), "older versions are short of copies: %s",
                error->message);
    change->next.unsettled = true;
    return CAIRN_OK;
}

cairn_status change_commit(struct change *change, cairn_status status, cairn_error *error) {
    if (status == CAIRN_OK && change->next.arena.failed) status = fail_memory(error);
    status = group_vote(tier_group(tier_of(change)), status, error);
    bool restores_itself = change->kind == CHANGE_REPAIR || change->kind == CHANGE_ARCHIVE;
    if (status == CAIRN_OK && !change->steady && !restores_itself) {
        uint64_t copied = 0;
        status = change_restore(change, NULL, &copied, error);
    }
    bool may_use_reserve = change->kind != CHANGE_SAVE;
    return status == CAIRN_OK ? publish_next(change, may_use_reserve, error) : status;
}

bool change_may_repeat(const struct change *change) {
    const struct tier *tier = tier_of(change);
    const struct catalog *catalog = tier_catalog(tier);
    return !change->may_be_published && change->steady && tier_site_count(tier) == 1 &&
           catalog_lists(catalog, tier_site(tier, 0)->id) && !catalog->reads_archive &&
           catalog->generation >= change->next.generation && catalog->epoch == change->base_epoch &&
           position_equal(catalog_position(catalog), change->base_position);
}

cairn_status change_repeat(struct change *change, cairn_error *error) {
    catalog_clear(&change->next);
    return group_vote(tier_group(tier_of(change)), draft_next(change, error), error);
}

void change_end(struct change *change) {
    if (change->committer == NULL) return;
    struct tier *tier = tier_of(change);
    bool failed = catalog_has_store(&change->next);
    for (size_t i = 0; failed && i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (!collects_garbage(change, site)) continue;
        garbage_remove_unfinished(tier_catalog(tier), site->volume,
                                  change->may_be_published ? 0 : change->save_id);
    }
    catalog_clear(&change->next);
    if (!change->locked) return;
    tier_unlock(tier);
    /* So that no rank returns while another still holds a lock. The outcome is settled already. */
    cairn_error ignored;
    (void)group_vote(tier_group(tier), CAIRN_OK, &ignored);
}
