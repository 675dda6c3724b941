#include "engine/change.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/numbers.h"
#include "disk/sealed.h"
#include "engine/copy.h"

/* An id that is random, and yet the same on all ranks without another exchange. */
static struct hash derive(const cairn_store *store, const char *purpose, uint64_t index) {
    struct hash id = call_with_number(call_with_text(store->survey.nonce, purpose), index);
    id.low = max_u64(id.low, 1);
    return id;
}

static cairn_status check_visible(const cairn_store *store, const struct change *change,
                                  cairn_error *error) {
    bool may_create = change->kind == CHANGE_SAVE || change->kind == CHANGE_CONFIGURE;
    if (store->catalog.id == 0 && !may_create) {
        return fail(error, CAIRN_EMPTY, "no version has been saved");
    }
    size_t listed = store->catalog.directory_count;
    if (!store->options.whole_store || change->kind == CHANGE_REPAIR) return CAIRN_OK;
    if (sites_listed(store) == listed) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "only %zu of the store's %zu directories are visible; name them all or, if the "
                "others are gone for good, run `cairn repair` first",
                sites_listed(store), listed);
}

static cairn_status check_position(cairn_store *store, cairn_error *error) {
    struct position *position = &store->position;
    uint64_t move = store->catalog.head_move;
    if (move != 0 && move == position->doubtful_move) position->head_move = move;
    if (!position->known || move == position->head_move) return CAIRN_OK;
    const struct version *head = catalog_head(&store->catalog);
    error_set(error, CAIRN_CONFLICT, "another writer has moved the head");
    if (head != NULL) {
        error_append(error, " to iteration %" PRIu64 " (@%" PRIu64 ")", head->iteration,
                     head->number);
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

static struct label catalog_label(const struct catalog *catalog, const struct site *site,
                                  uint32_t twin) {
    return (struct label){catalog->store, {site->id, twin, FILE_CATALOG}};
}

/* A directory gets a catalog before any data, so that data without one always means damage. It
 * gets file a alone, since file b would confirm a catalog that may be unconfirmed. */
static cairn_status join(const cairn_store *store, const struct site *site, cairn_error *error) {
    struct buffer bytes = {0};
    catalog_encode(&bytes, &store->catalog);
    struct label label = catalog_label(&store->catalog, site, TWIN_A);
    cairn_status status = directory_anchor(site->path, error);
    if (status == CAIRN_OK) status = document_write(site->path, label, &bytes, error);
    if (status == CAIRN_OK) status = directory_sync(site->path, error);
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
        site->is_repeat = false;
    }
    return status;
}

/* Local. */
static cairn_status draft_next(cairn_store *store, struct change *change, cairn_error *error) {
    struct catalog *next = &change->next;
    catalog_succeed(next, &store->catalog, derive(store, "catalog", 0).low);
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

cairn_status change_begin(cairn_store *store, struct change *change, cairn_error *error) {
    bool is_repair = change->kind == CHANGE_REPAIR;
    cairn_status status = CAIRN_OK;
    /* Locking creates directories, which a change that is refused should not. */
    if (change->kind != CHANGE_SAVE || store->options.whole_store) {
        status = survey_read(store, error);
        if (status == CAIRN_OK) status = check_visible(store, change, error);
        if (status != CAIRN_OK && !(status == CAIRN_DIVERGED && is_repair)) return status;
    }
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
    return group_vote(store->group, status, error);
}

/* Too little space for older versions' copies must not stop a prune, or a save that fits. */
static cairn_status settle(cairn_store *store, struct change *change, cairn_error *error) {
    uint64_t copied = 0;
    cairn_status status = restore_redundancy(store, &change->next, NULL, &copied, error);
    if (status != CAIRN_NO_SPACE) return status;
    store_warn(store, "older versions are short of copies: %s", error->message);
    change->next.unsettled = true;
    return CAIRN_OK;
}

static cairn_status stage_twins(const struct catalog *next, const struct site *site,
                                const struct buffer *bytes, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        status = document_stage(site->path, catalog_label(next, site, twin), bytes, error);
    }
    return status;
}

/* Both files are written before either is renamed anywhere, so that a full disk fails the change
 * while nothing of it can be seen. The sync makes the names of the new data durable. */
static cairn_status stage(const cairn_store *store, const struct change *change,
                          const struct buffer *bytes, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < store->survey.count && status == CAIRN_OK; i++) {
        const struct site *site = &store->survey.sites[i];
        if (!site_is_mine(store, site)) continue;
        status = stage_twins(&change->next, site, bytes, error);
        if (status == CAIRN_NO_SPACE && change->kind != CHANGE_SAVE) {
            reserve_release(site->path);
            status = stage_twins(&change->next, site, bytes, error);
        }
        if (status == CAIRN_OK) status = directory_sync(site->path, error);
    }
    return status;
}

static cairn_status publish(const cairn_store *store, uint32_t twin, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < store->survey.count && status == CAIRN_OK; i++) {
        const struct site *site = &store->survey.sites[i];
        if (!site_is_mine(store, site)) continue;
        status = file_install(site->path, (struct file_id){0, twin, FILE_CATALOG}, error);
        if (status == CAIRN_OK) status = directory_sync(site->path, error);
    }
    return group_vote(store->group, status, error);
}

/* Room for both files of a somewhat longer catalog, with LMDB's pages around it. */
static uint64_t reserve_for(size_t catalog_bytes) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    return TWINS * round_up(catalog_bytes + catalog_bytes / 8 + 6 * page, 8 * page);
}

static void take_effect(cairn_store *store, struct change *change, size_t catalog_bytes) {
    catalog_clear(&store->catalog);
    store->catalog = change->next;
    change->next = (struct catalog){0};
    store->options.rules = NULL;
    store->options.retention = NULL;
    for (size_t i = 0; i < store->survey.count; i++) {
        struct site *site = &store->survey.sites[i];
        site->is_current = true;
        for (size_t twin = 0; twin < TWINS; twin++) {
            site->catalogs[twin] = store->catalog.id;
            site->damaged[twin] = false;
        }
        if (!site_is_mine(store, site)) continue;
        if (change->kind != CHANGE_REPAIR) collect_garbage(&store->catalog, site->path);
        reserve_keep(site->path, reserve_for(catalog_bytes));
    }
}

cairn_status change_commit(cairn_store *store, struct change *change, cairn_status status,
                           cairn_error *error) {
    if (status == CAIRN_OK && change->next.arena.failed) status = fail_memory(error);
    status = group_vote(store->group, status, error);
    if (status == CAIRN_OK && !change->steady) status = settle(store, change, error);
    if (status != CAIRN_OK) return status;

    struct buffer bytes = {0};
    catalog_encode(&bytes, &change->next);
    status = group_vote(store->group, stage(store, change, &bytes, error), error);
    /* A vote that timed out here may have passed elsewhere. */
    change->may_be_published = status == CAIRN_OK || group_is_broken(store->group);
    if (status == CAIRN_OK) {
        store->position.doubtful_move = change->next.head_move;
        status = publish(store, TWIN_A, error);
    }
    if (status == CAIRN_OK) status = publish(store, TWIN_B, error);
    if (status == CAIRN_OK) take_effect(store, change, bytes.size);
    buffer_free(&bytes);
    return status;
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
