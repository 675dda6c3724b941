#include "commit/change.h"

#include <math.h>

#include "commit/committer_private.h"
#include "commit/garbage.h"
#include "commit/publish.h"
#include "history/drop.h"
#include "history/page.h"
#include "history/trim.h"
#include "redundancy/presence.h"
#include "redundancy/restore.h"
#include "redundancy/restore_pages.h"
#include "redundancy/spread.h"
#include "sites/page_writer.h"
#include "sites/refresh.h"

static struct tier *tier_of(const struct change *change) {
    return change->committer->tier;
}

static bool is_save(const struct change *change) {
    return change->kind == CHANGE_SAVE || change->kind == CHANGE_DETACHED;
}

static bool is_of_job(const struct change *change) {
    return change->kind == CHANGE_SAVE || change->kind == CHANGE_ARCHIVE;
}

static bool collects_garbage(const struct change *change, const struct site *site) {
    return tier_leads(tier_of(change), site) && !change->drops_nothing;
}

/* Whose strays and drafts to leave alone. To a job that starts, another job is mostly one that was
 * killed on another host, whose lease has yet to end. */
static unsigned rivals_of(const struct change *change) {
    return is_of_job(change) && !change->committer->has_reclaimed ? RIVAL_WRITERS : ANY_RIVAL;
}

/* Local. Release 0.1.0 relies on its locks. It refuses a store once that has its markers. */
static bool has_only_new_writers(const struct tier *tier) {
    bool has = catalog_has_store(tier_catalog(tier));
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        has &= !site->has_catalog || site->slots[FORMAT_1_A].state != SLOT_SOUND;
    }
    return has;
}

static bool needs_all(const struct change *change) {
    return change->needs_all || tier_options(tier_of(change))->whole_store;
}

/* Local. */
static cairn_status check_visible(const struct change *change, cairn_error *error) {
    const struct tier *tier = tier_of(change);
    const struct catalog *catalog = tier_catalog(tier);
    if (!catalog_has_store(catalog) &&
        (change->kind == CHANGE_EDIT || change->kind == CHANGE_REPAIR)) {
        return fail(error, CAIRN_EMPTY, "no version has been saved");
    }
    if (catalog->head == 0 && change->kind == CHANGE_DETACHED) {
        return fail(error, CAIRN_EMPTY,
                    "no version has been saved, and a store's first cannot be detached");
    }
    if (catalog->generation == 0 && change->kind == CHANGE_ARCHIVE && change->store.low == 0) {
        return fail(error, CAIRN_IO, "%s has lost its catalog", volume_address(tier_home(tier)));
    }
    if (!needs_all(change) || change->kind == CHANGE_REPAIR ||
        tier_listed_count(tier) == catalog->directory_count) {
        return CAIRN_OK;
    }
    return fail(error, CAIRN_INVALID,
                "only %zu of the store's %zu directories are visible; name them all (--dir, or "
                "cairn-mpi) or, if the others are gone for good, run `cairn repair` first",
                tier_listed_count(tier), catalog->directory_count);
}

/* Local. A move that is this handle's own is one whose commit failed, and took effect after all. */
static cairn_status check_position(const struct change *change, cairn_error *error) {
    if (change->ignores_head) return CAIRN_OK;
    struct committer *committer = change->committer;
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
    cairn_status status = spread_digest_domains(tier, &change->domains, error);
    /* A tool's ranks mostly lie in other domains than the job's, and format 1 records none. */
    if (change->kind == CHANGE_SAVE && has_only_new_writers(tier))
        change->steady &= catalog->domains == change->domains;
    for (size_t i = 0; i < count; i++) {
        const struct site *site = tier_site(tier, i);
        change->steady &= site->is_current;
        if (!tier_leads(tier, site) || status != CAIRN_OK) continue;
        if (collects_garbage(change, site)) {
            garbage_remove_drafts(tier, site->volume, rivals_of(change));
            if (!is_of_job(change)) leases_remove_ended(tier, site->volume);
        }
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
    change->base_reclaim = tier_catalog(tier)->reclaim;
    uint64_t generation = tier_next_generation(tier);
    bool continues_run = commit_id(next->run, next->generation) == change->committer->last_commit;
    lineage_advance(next, continues_run ? next->run : tier_derive_id(tier, "run", generation).low,
                    generation);
    next->unsettled = false;
    if (!change->steady || change->kind == CHANGE_SAVE) next->domains = change->domains;
    next->directory_count = tier_site_count(tier);
    next->directories = arena_new(&next->arena, uint64_t, next->directory_count);
    if (next->arena.failed) return fail_memory(error);
    for (size_t i = 0; i < next->directory_count; i++)
        next->directories[i] = tier_site(tier, i)->id;
    catalog_sort_directories(next);
    handle_apply_settings(tier_handle(tier), next);
    return next->arena.failed ? fail_memory(error) : CAIRN_OK;
}

/* Listing the pages takes longer as the history grows, so a job does it only when it starts. */
static bool collects_pages(const struct change *change) {
    return !is_of_job(change) || (change->kind == CHANGE_SAVE && !change->committer->has_reclaimed);
}

/* Local. A writer takes its lease before it writes, so leases are read after the listing. */
static void find_garbage_in(const struct change *change, struct volume *volume,
                            struct garbage *garbage) {
    garbage_find(garbage, &change->next, volume, collects_pages(change));
    garbage_add_ended_uploads(garbage, tier_catalog(tier_of(change)), &change->next);
    if (garbage->strays > 0 && leases_site_has_rival(tier_of(change), volume, rivals_of(change)))
        garbage_spare_strays(garbage);
}

/* Over all ranks, how many sites have garbage, and how many have strays. */
struct garbage_counts {
    uint32_t sites;
    uint32_t with_strays;
};

/* The garbage of each site that this rank leads, by site. */
static cairn_status find_garbage(const struct change *change, struct garbage **found,
                                 struct garbage_counts *counts, cairn_error *error) {
    struct tier *tier = tier_of(change);
    struct garbage *garbage = *found = calloc(tier_site_count(tier), sizeof *garbage);
    uint64_t both = 0;
    for (size_t i = 0;
         garbage != NULL && i < tier_site_count(tier) && change->kind != CHANGE_REPAIR; i++) {
        const struct site *site = tier_site(tier, i);
        if (collects_garbage(change, site)) find_garbage_in(change, site->volume, &garbage[i]);
        both += (uint64_t)(garbage[i].strays > 0) << 32 | (garbage_count(&garbage[i]) > 0);
    }
    cairn_status status =
        group_sum(tier_group(tier), garbage != NULL ? CAIRN_OK : fail_memory(error), &both, error);
    *counts = (struct garbage_counts){(uint32_t)both, (uint32_t)(both >> 32)};
    return status;
}

static void free_garbage(const struct tier *tier, struct garbage *garbage, bool delete_files) {
    for (size_t i = 0; garbage != NULL && i < tier_site_count(tier); i++) {
        if (delete_files) garbage_delete(&garbage[i], tier, tier_volume(tier, i));
        garbage_free(&garbage[i]);
    }
    free(garbage);
}

/* A save need not know how a race ended, since a repeat finds its version if that got through. So
 * it does not wait long for a writer that has stopped in the middle of a commit. */
static double race_patience(const struct change *change) {
    double wait = handle_short_wait(tier_handle(tier_of(change)));
    return is_save(change) ? wait / 20 : wait;
}

static cairn_status publish_next(struct change *change, bool may_use_reserve, cairn_error *error) {
    struct tier *tier = tier_of(change);
    struct catalog *next = &change->next;
    struct garbage *garbage = NULL;
    struct garbage_counts counts;
    struct publish_result result = {0};
    uint64_t commit = commit_id(next->run, next->generation);
    drop_apply(next);
    cairn_status status = find_garbage(change, &garbage, &counts, error);
    catalog_trim(next);
    next->epoch += counts.sites > 0;
    if (counts.with_strays > 0) next->reclaim = commit;
    struct publish_request request = {may_use_reserve, race_patience(change)};
    if (status == CAIRN_OK) status = publish_catalog(tier, next, request, &result, error);
    change->may_be_published |= result.may_be_published;
    change->met_race = result.met_race;
    change->committer->last_commit = status == CAIRN_OK ? commit : 0;
    free_garbage(tier, garbage, status == CAIRN_OK);
    if (status != CAIRN_OK) return status;
    tier_note_committed(tier, next);
    handle_note_settings_stored(tier_handle(tier));
    publish_renew_reserves(tier, result.size);
    return CAIRN_OK;
}

/* The last steps of beginning, which a repeat takes again. */
static cairn_status start_from_catalog(struct change *change, cairn_error *error) {
    struct tier *tier = tier_of(change);
    catalog_clear(&change->next);
    cairn_status status = prepare_sites(change, error);
    if (status == CAIRN_OK) status = draft_next(change, error);
    status = group_vote(tier_group(tier), status, error);
    if (status != CAIRN_OK || (change->steady && !tier_met_damage(tier))) return status;
    return presence_update(tier, &change->next, error);
}

/* Local. Whether the catalog that won a race leaves the change anything to do again. */
static cairn_status check_winner(struct change *change, bool has_files, cairn_error *error) {
    const struct catalog *winner = tier_catalog(tier_of(change));
    if (!hash_equal(winner->store, change->next.store))
        return fail(error, CAIRN_CONFLICT, "another job has started on this store");
    if (!is_save(change)) {
        cairn_status status = check_visible(change, error);
        return status == CAIRN_OK ? check_position(change, error) : status;
    }
    struct position position = catalog_position(winner);
    if (!change->ignores_head && !position_equal(position, change->base_position) &&
        !committer_owns(change->committer, position))
        return fail(error, CAIRN_CONFLICT, "another writer committed first; load, and then go on");
    if (!has_files || winner->reclaim == change->base_reclaim ||
        catalog_find(winner, change->save_id) != NULL)
        return CAIRN_OK;
    return fail(error, CAIRN_CONFLICT,
                "another writer took this save's files for those of a killed job; save again");
}

/* What the winner has deleted looks like damage to the loser, or like a failing disk. */
static cairn_status has_lost_race(struct change *change, cairn_status status, bool *has_lost,
                                  cairn_error *error) {
    *has_lost = change->met_race && (is_save(change) || !change->may_be_published);
    if (change->met_race || change->may_be_published || !catalog_has_store(&change->next) ||
        (status != CAIRN_DAMAGED && status != CAIRN_IO && status != CAIRN_BUSY))
        return CAIRN_OK;
    return publish_is_overtaken(tier_of(change), change->next.generation, has_lost, error);
}

static bool repeat(struct change *change, bool has_files, cairn_status *status,
                   cairn_error *error) {
    struct tier *tier = tier_of(change);
    bool has_lost = false;
    if (*status == CAIRN_OK) return false;
    *status = keep_failure(*status, has_lost_race(change, *status, &has_lost, error));
    change->met_race = false;
    if (!has_lost) return false;

    double now = seconds_monotonic();
    if (change->repeat_until == 0) change->repeat_until = now + tier_group(tier)->timeout / 4;
    uint64_t late = now > change->repeat_until;
    *status = group_sum(tier_group(tier), CAIRN_OK, &late, error);
    if (*status == CAIRN_OK && late > 0) {
        *status = fail(error, CAIRN_BUSY, "other writers keep committing first%s",
                       change->may_be_published ? ", and this change may yet appear" : "");
    }
    if (*status == CAIRN_OK) *status = tier_reread(tier, error);
    if (*status == CAIRN_OK) *status = check_winner(change, has_files, error);
    if (*status == CAIRN_OK) *status = start_from_catalog(change, error);
    return *status == CAIRN_OK;
}

bool change_repeat(struct change *change, cairn_status *status, cairn_error *error) {
    return repeat(change, true, status, error);
}

cairn_status change_blame_race(struct change *change, cairn_status status, cairn_error *error) {
    if (status != CAIRN_DAMAGED && status != CAIRN_BUSY) return status;
    bool has_lost = false;
    status = keep_failure(status, has_lost_race(change, status, &has_lost, error));
    if (!has_lost) return status;
    error_prefix(error, "another writer committed first, and ");
    error->status = CAIRN_CONFLICT;
    return CAIRN_CONFLICT;
}

cairn_status change_commit_early(struct change *change, cairn_error *error) {
    change->next.unsettled = !change->steady;
    struct group *group = tier_group(tier_of(change));
    cairn_status status =
        group_vote(group, change->next.arena.failed ? fail_memory(error) : CAIRN_OK, error);
    if (status == CAIRN_OK) status = publish_next(change, true, error);
    if (status == CAIRN_OK) {
        status = group_vote(group, draft_next(change, error), error);
    } else {
        (void)repeat(change, false, &status, error);
    }
    change->may_be_published = false;
    return status;
}

/* What a killed job left may fill the room that this save needs. Files are deleted only after a
 * commit that does not reach them, so that takes a commit of its own. */
static cairn_status reclaim(struct change *change, cairn_error *error) {
    struct garbage *garbage = NULL;
    struct garbage_counts counts;
    cairn_status status = find_garbage(change, &garbage, &counts, error);
    free_garbage(tier_of(change), garbage, false);
    if (status == CAIRN_OK && counts.sites > 0) status = change_commit_early(change, error);
    change->committer->has_reclaimed = status == CAIRN_OK;
    return status;
}

/* A job waits its turn behind another job, which it could only harm. It passes anyone else, such as
 * a repair that is slow or a prune that has been stopped. */
static cairn_status take_locks(const struct change *change, struct lock_request request,
                               cairn_error *error) {
    static const double longest_wait = 30;
    static const double at_once = 1e-3;
    struct tier *tier = tier_of(change);
    double long_wait = fmin(longest_wait, tier_group(tier)->timeout / 4);
    bool may_pass = change->may_pass || is_of_job(change);
    request.patience = may_pass ? handle_short_wait(tier_handle(tier)) / 10 : long_wait;
    cairn_status status = tier_lock(tier, &request, error);
    if (status != CAIRN_BUSY || !may_pass) return status;

    bool is_behind_job = false;
    status = tier_refresh(tier, error);
    if (status == CAIRN_OK && is_of_job(change))
        status = leases_find_rival(tier, RIVAL_JOBS, &is_behind_job, error);
    request.may_pass = !is_behind_job && has_only_new_writers(tier);
    request.patience = request.may_pass ? at_once : long_wait;
    return status == CAIRN_OK ? tier_lock(tier, &request, error) : status;
}

cairn_status change_lock(struct committer *committer, struct change *change, cairn_error *error) {
    change->committer = committer;
    struct tier *tier = tier_of(change);
    bool is_repair = change->kind == CHANGE_REPAIR;
    bool whole_store = needs_all(change);
    /* Locking creates directories, which a change that is refused should not. */
    if (!is_of_job(change) || whole_store) {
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
    struct lock_request request = {only_listed, is_repair, .keep = change->keep};
    cairn_status status = take_locks(change, request, error);
    if (status == CAIRN_OK) status = check_visible(change, error);
    return status == CAIRN_OK ? check_position(change, error) : status;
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
    cairn_status status = change->locked ? CAIRN_OK : change_lock(committer, change, error);
    if (status != CAIRN_OK) return status;
    warn_of_omissions(tier);
    status = create_if_absent(change, error);
    if (status != CAIRN_OK) return status;
    change->save_id = tier_derive_id(tier, "save", 0).low;
    status = start_from_catalog(change, error);
    if (status == CAIRN_OK && is_save(change)) change_announce(change);
    if (status == CAIRN_OK && change->kind == CHANGE_DETACHED) change_release_locks(change);
    if (status == CAIRN_OK && change->kind == CHANGE_SAVE && !committer->has_reclaimed)
        status = reclaim(change, error);
    return status;
}

void change_announce(struct change *change) {
    leases_announce(tier_of(change), is_of_job(change) ? LEASE_JOB : LEASE_WRITER);
}

void change_release_locks(struct change *change) {
    if (has_only_new_writers(tier_of(change))) tier_unlock(tier_of(change));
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
    change_announce(change);
    cairn_status status =
        restore_redundancy(tier_of(change), &change->next, damaged, copied, error);
    if (status == CAIRN_OK) {
        const struct inventory *repaired = change->kind == CHANGE_REPAIR ? damaged : NULL;
        status = restore_pages(tier_of(change), &change->next, repaired, copied, error);
    }
    if (status != CAIRN_NO_SPACE) return status;
    handle_warn(tier_handle(tier_of(change)), "older versions are short of copies: %s",
                error->message);
    change->next.unsettled = true;
    return CAIRN_OK;
}

/* A page that cannot be written is left for the next save. */
static cairn_status write_due_pages(struct change *change, cairn_error *error) {
    struct tier *tier = tier_of(change);
    struct catalog *next = &change->next;
    cairn_status status = CAIRN_OK;
    while (status == CAIRN_OK && page_is_due(next)) {
        uint64_t id = tier_derive_id(tier, "page", next->generation << 32 | next->page_count).low;
        status = page_write_due(tier, next, id, error);
        if (status == CAIRN_OK)
            status = group_vote(tier_group(tier),
                                next->arena.failed ? fail_memory(error) : CAIRN_OK, error);
    }
    if (status != CAIRN_NO_SPACE && status != CAIRN_IO) return status;
    handle_warn(tier_handle(tier), "cannot move old history into a page: %s", error->message);
    return CAIRN_OK;
}

cairn_status change_commit(struct change *change, cairn_status status, cairn_error *error) {
    if (status == CAIRN_OK && change->next.arena.failed) status = fail_memory(error);
    status = group_vote(tier_group(tier_of(change)), status, error);
    bool restores_itself =
        change->places_copies || change->kind == CHANGE_REPAIR || change->kind == CHANGE_ARCHIVE;
    if (status == CAIRN_OK && !change->steady && !restores_itself) {
        uint64_t copied = 0;
        status = change_restore(change, NULL, &copied, error);
    }
    if (status == CAIRN_OK && change->kind == CHANGE_SAVE) status = write_due_pages(change, error);
    bool may_use_reserve = !is_save(change);
    return status == CAIRN_OK ? publish_next(change, may_use_reserve, error) : status;
}

void change_end(struct change *change) {
    if (change->committer == NULL) return;
    struct tier *tier = tier_of(change);
    bool failed = catalog_has_store(&change->next);
    for (size_t i = 0; failed && is_save(change) && i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site) && !change->may_be_published)
            garbage_remove_save(site->volume, change->save_id);
    }
    catalog_clear(&change->next);
    if (!change->locked) return;
    tier_unlock(tier);
    if (!is_of_job(change)) leases_end(tier, LEASE_WRITER);
    /* So that no rank returns while another still holds a lock. The outcome is settled already. */
    cairn_error ignored;
    (void)group_vote(tier_group(tier), CAIRN_OK, &ignored);
}
