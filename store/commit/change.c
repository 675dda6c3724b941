#include "commit/change.h"

#include "base/numbers.h"
#include "format/sealed_reader.h"
#include "redundancy/copy.h"

/* An id that is random, and yet the same on all ranks without another exchange. */
static struct hash derive(const cairn_store *store, const char *purpose, uint64_t index) {
    struct hash id = digest_number(digest_text(store->survey.nonce, purpose), index);
    id.low = max_u64(id.low, 1);
    return id;
}

static cairn_status check_visible(const cairn_store *store, const struct change *change,
                                  cairn_error *error) {
    bool may_create = change->kind != CHANGE_EDIT && change->kind != CHANGE_REPAIR;
    if (store->catalog.id == 0 && !may_create) {
        return fail(error, CAIRN_EMPTY, "no version has been saved");
    }
    size_t listed = store->catalog.directory_count;
    if (!store->options.whole_store || change->kind == CHANGE_REPAIR) return CAIRN_OK;
    if (sites_listed(store) == listed) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "only %zu of the store's %zu directories are visible; name them all (--dir, or "
                "cairn-mpi) or, if the others are gone for good, run `cairn repair` first",
                sites_listed(store), listed);
}

/* Only a save or a repair adds a directory. To a tool's edit, one more is likely a typing error. */
static void choose_directories(cairn_store *store, const struct change *change) {
    bool edits = change->kind == CHANGE_EDIT || change->kind == CHANGE_CONFIGURE;
    bool only_listed = edits && store->options.whole_store && store->catalog.directory_count > 0;
    for (size_t i = 0; i < store->directory_count; i++) {
        struct directory *directory = &store->directories[i];
        const struct site *site = only_listed && directory->site != NO_SITE
                                      ? &store->survey.sites[directory->site]
                                      : NULL;
        directory->left_out =
            only_listed && (site == NULL || !catalog_lists(&store->catalog, site->id));
        if (directory->left_out && (site == NULL || !site->is_repeat)) {
            store_warn(store, "%s is not one of the store's directories, and was left alone",
                       directory->path);
        }
    }
}

static cairn_status check_position(cairn_store *store, cairn_error *error) {
    struct position *position = &store->position;
    uint64_t move = store->catalog.head_move;
    if (move != 0 && move == position->doubtful_move) position->head_move = move;
    if (!position->known || move == position->head_move) return CAIRN_OK;
    const struct version *head = catalog_head(&store->catalog);
    error_set(error, CAIRN_CONFLICT,
              head != NULL ? "another writer has moved the head" : "the store has been deleted");
    if (head != NULL) {
        error_append(error, " to %s", version_text(head).text);
    }
    error_append(error, " since this job last loaded or saved; load, and then go on");
    return CAIRN_CONFLICT;
}

/* The empty catalog of an interrupted creation gives way when the store is to have another id. */
static void create_if_absent(cairn_store *store, const struct change *change) {
    struct catalog *catalog = &store->catalog;
    bool id_is_given = change->store.low != 0;
    bool id_differs = id_is_given && !hash_equal(change->store, catalog->store);
    if (catalog->id != 0 && (catalog->generation > 0 || !id_differs)) return;
    catalog_clear(catalog);
    catalog->store = id_is_given ? change->store : derive(store, "store", 0);
    catalog->id = derive(store, "first catalog", 0).low;
    for (size_t i = 0; i < store->survey.count; i++) {
        store->survey.sites[i].has_catalog = store->survey.sites[i].is_current = false;
    }
}

/* A directory gets a catalog before any data, so that data without one always means damage. It
 * gets file a alone, since file b would confirm a catalog that may be unconfirmed. */
static cairn_status join(const cairn_store *store, const struct site *site, cairn_error *error) {
    struct buffer bytes = {0};
    catalog_encode(&bytes, &store->catalog);
    struct file_label label = catalog_label(&store->catalog, site, TWIN_A);
    cairn_status status = directory_anchor(site->path, error);
    if (status == CAIRN_OK) status = document_write(site->path, label, &bytes, error);
    if (status == CAIRN_OK) status = directory_sync(site->path, error);
    /* Before the copies that it is about to get can fill it. */
    if (status == CAIRN_OK) reserve_keep(site->path, reserve_for(bytes.size));
    buffer_free(&bytes);
    return status;
}

/* Local. */
static cairn_status prepare_sites(cairn_store *store, struct change *change, cairn_error *error) {
    struct survey *survey = &store->survey;
    change->steady = !store->catalog.unsettled && survey->count == store->catalog.directory_count &&
                     sites_listed(store) == survey->count;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < survey->count; i++) {
        struct site *site = &survey->sites[i];
        change->steady &= site->is_current;
        if (site->id == 0) site->id = derive(store, "directory", i).low;
        if (site_is_mine(store, site)) {
            collect_unfinished(site->path, 0);
            if (!site->has_catalog && status == CAIRN_OK) status = join(store, site, error);
            /* A job that was killed while it created the store may not have synced its catalog. */
            if (site->has_catalog && store->catalog.generation == 0 && status == CAIRN_OK) {
                status = directory_sync(site->path, error);
            }
        }
        site->has_catalog = true;
        site->is_repeat = site->is_silent = false;
    }
    return status;
}

/* Local. */
static cairn_status draft_next(cairn_store *store, struct change *change, cairn_error *error) {
    struct catalog *next = &change->next;
    catalog_derive(next, &store->catalog, derive(store, "catalog", store->catalog.generation).low);
    next->unsettled = false;
    next->directory_count = store->survey.count;
    next->directories = arena_new(&next->arena, uint64_t, store->survey.count);
    if (next->arena.failed) return fail_memory(error);
    for (size_t i = 0; i < store->survey.count; i++) {
        next->directories[i] = store->survey.sites[i].id;
    }
    if (store->options.rules != NULL)
        next->rules = arena_string(&next->arena, store->options.rules);
    if (store->options.retention != NULL) catalog_set_retention(next, store->options.retention);
    return next->arena.failed ? fail_memory(error) : CAIRN_OK;
}

/* What a killed job left may fill the room that this save needs. Files are deleted only under a
 * confirmed catalog that does not reach them, so that takes a change of its own. */
static cairn_status reclaim(cairn_store *store, struct change *change, cairn_error *error) {
    uint64_t garbage = 0;
    for (size_t i = 0; i < store->survey.count; i++) {
        const struct site *site = &store->survey.sites[i];
        if (site_is_mine(store, site)) garbage += count_garbage(&store->catalog, site->path);
    }
    cairn_status status = group_sum(store->group, CAIRN_OK, &garbage, error);
    if (status != CAIRN_OK || garbage == 0) return status;
    change->next.unsettled = !change->steady;
    change->kind = CHANGE_EDIT;
    status = publish_next(store, change, error);
    change->kind = CHANGE_SAVE;
    if (status != CAIRN_OK) return status;
    change->may_be_published = false;
    return group_vote(store->group, draft_next(store, change, error), error);
}

/* A store that is configured before it resumes from its archive must still have the archive's id.
 */
static cairn_status take_archive_id(cairn_store *store, struct change *change, cairn_error *error) {
    if (store->archive == NULL || store->catalog.generation > 0) return CAIRN_OK;
    cairn_status status = survey_read(store->archive, error);
    change->store = store->archive->catalog.store;
    return status;
}

cairn_status change_begin(cairn_store *store, struct change *change, cairn_error *error) {
    bool is_repair = change->kind == CHANGE_REPAIR;
    cairn_status status = CAIRN_OK;
    /* Locking creates directories, which a change that is refused should not. */
    if ((change->kind != CHANGE_SAVE && change->kind != CHANGE_ARCHIVE) ||
        store->options.whole_store) {
        status = survey_read(store, error);
        if (status == CAIRN_OK) status = check_visible(store, change, error);
        if (status == CAIRN_OK && change->kind == CHANGE_CONFIGURE) {
            status = take_archive_id(store, change, error);
        }
        if (status != CAIRN_OK && !(is_repair && status == store->refusal.status)) return status;
    }
    choose_directories(store, change);
    change->locked = true;
    status = survey_lock(store, is_repair, change->keep, error);
    if (status == CAIRN_OK) status = check_visible(store, change, error);
    if (status == CAIRN_OK && !is_repair) status = check_position(store, error);
    if (status != CAIRN_OK) return status;

    size_t absent = store->catalog.directory_count - sites_listed(store);
    if (absent > 0) {
        store_warn(store, "%zu of the store's %zu directories cannot be seen, and will be left out",
                   absent, store->catalog.directory_count);
    }
    create_if_absent(store, change);
    change->save_id = derive(store, "save", 0).low;
    status = prepare_sites(store, change, error);
    if (status == CAIRN_OK) status = draft_next(store, change, error);
    status = group_vote(store->group, status, error);
    if (status == CAIRN_OK && change->kind == CHANGE_SAVE && !store->has_reclaimed) {
        status = reclaim(store, change, error);
        store->has_reclaimed = status == CAIRN_OK;
    }
    return status;
}

cairn_status change_restore(cairn_store *store, struct change *change,
                            const struct inventory *damaged, uint64_t *copied, cairn_error *error) {
    cairn_status status = restore_redundancy(store, &change->next, damaged, copied, error);
    if (status != CAIRN_NO_SPACE) return status;
    store_warn(store, "older versions are short of copies: %s", error->message);
    change->next.unsettled = true;
    return CAIRN_OK;
}

cairn_status change_commit(cairn_store *store, struct change *change, cairn_status status,
                           cairn_error *error) {
    if (status == CAIRN_OK && change->next.arena.failed) status = fail_memory(error);
    status = group_vote(store->group, status, error);
    bool restores_itself = change->kind == CHANGE_REPAIR || change->kind == CHANGE_ARCHIVE;
    if (status == CAIRN_OK && !change->steady && !restores_itself) {
        uint64_t copied = 0;
        status = change_restore(store, change, NULL, &copied, error);
    }
    return status == CAIRN_OK ? publish_next(store, change, error) : status;
}

void change_end(cairn_store *store, struct change *change) {
    bool failed = change->next.id != 0;
    for (size_t i = 0; failed && i < store->survey.count; i++) {
        const struct site *site = &store->survey.sites[i];
        if (!site_is_mine(store, site)) continue;
        collect_unfinished(site->path, change->may_be_published ? 0 : change->save_id);
    }
    catalog_clear(&change->next);
    if (!change->locked) return;
    sites_unlock(store);
    /* So that no rank returns while another still holds a lock. The outcome is settled already. */
    cairn_error ignored;
    (void)group_vote(store->group, CAIRN_OK, &ignored);
}
