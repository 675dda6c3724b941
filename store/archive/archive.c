#include "archive/archive.h"

#include "commit/change.h"
#include "redundancy/copy.h"
#include "volume/directory.h"

static uint64_t first_ancestor(const struct catalog *catalog) {
    return catalog->ancestor_count > 0 ? catalog->ancestors[0] : catalog->id;
}

/* Local. An archive's catalog would replace the history of one of the store's own directories. */
static cairn_status check_apart(const cairn_store *store, const cairn_store *archive,
                                cairn_error *error) {
    if (archive->directory_count == 0) return CAIRN_OK;
    const char *path = archive->directories[0].path;
    uint64_t target = 0;
    cairn_status status = directory_identify(path, &target, error);
    bool same = first_ancestor(&archive->catalog) == first_ancestor(&store->catalog);
    for (size_t i = 0; i < store->directory_count && target != 0 && status == CAIRN_OK; i++) {
        uint64_t own = 0;
        status = directory_identify(store->directories[i].path, &own, error);
        same |= own == target;
    }
    if (status != CAIRN_OK || !same) return status;
    return fail(error, CAIRN_INVALID, "%s is one of the store's own directories", path);
}

/* Local. An archive only ever follows the history of its source. */
static cairn_status check_follows(const struct catalog *source, const struct catalog *archive,
                                  const char *path, cairn_error *error) {
    if (!hash_equal(source->store, archive->store)) {
        return fail(error, CAIRN_NOT_A_STORE, "%s holds another store", path);
    }
    for (size_t i = lineage_common(source, archive); i < archive->version_count; i++) {
        const struct version *version = &archive->versions[i];
        const struct version *original = catalog_version(source, version->number);
        if (!version->has_data || (original != NULL && original->id == version->id)) continue;
        return fail(error, CAIRN_CONFLICT,
                    "%s holds %s, which is not in this store's history; use a new directory", path,
                    version_text(version).text);
    }
    return CAIRN_OK;
}

static cairn_status plan_archive(const struct copying *copying, struct placement *placement,
                                 cairn_error *error) {
    uint32_t target = (uint32_t)copying->site_count - 1;
    for (size_t v = 0; v < needs_count(copying->needs); v++) {
        const struct version_needs *needs = &needs_versions(copying->needs)[v];
        bool whole = !needs->table_is_lost;
        for (size_t i = 0; i < INDEX_FILES; i++) {
            whole &= place_file(placement, index_file(needs->version, i), target);
        }
        cairn_status status = CAIRN_OK;
        if (needs->with_data && !whole) status = fail(error, CAIRN_DAMAGED, "its index is lost");
        for (size_t b = 0; b < needs->count && status == CAIRN_OK; b++) {
            const struct bundle *bundle = &needs->bundles[b];
            for (size_t i = 0; i < bundle->count && status == CAIRN_OK; i++) {
                if (place_file(placement, bundle->files[i], target)) continue;
                status = check_bundle(copying->store, placement->inventory, bundle, error);
            }
        }
        if (status == CAIRN_OK) continue;
        error_prefix(error, "%s: ", version_text(needs->version).text);
        return status;
    }
    return CAIRN_OK;
}

/* The statistics of the whole history go along with the chosen data. */
static cairn_status copy_across(cairn_store *store, const cairn_store *archive,
                                const struct version *only, cairn_error *error) {
    struct needs needs = {0};
    size_t count = store->survey.count;
    struct site *sites = arena_extend(&needs.arena, store->survey.sites, count, 1, sizeof *sites);
    if (sites != NULL) sites[count] = archive->survey.sites[0];
    struct copying copying = {sites, count + 1, &needs, plan_archive, .store = store};
    cairn_status status = needs_gather(store, &store->catalog, only, true, &needs, error);
    if (status == CAIRN_OK) status = copy_files(&copying, error);
    inventory_free(&copying.damaged);
    needs_free(&needs);
    return status;
}

static uint64_t newest_held(const struct catalog *next, const struct catalog *source) {
    const struct version *version = catalog_version(next, source->head);
    while (version != NULL && !version->has_data) version = catalog_parent(next, version);
    uint64_t number = next->version_count;
    while (number > 1 && !catalog_version(next, number)->has_data) number--;
    return version != NULL ? version->number : number;
}

/* Local. */
static void mirror_history(struct catalog *next, const struct catalog *before,
                           const struct catalog *source, const struct version *only) {
    next->version_count = next->spare_versions = 0;
    for (size_t i = 0; i < source->version_count; i++) {
        struct version version = source->versions[i];
        const struct version *held = catalog_version(before, version.number);
        version.has_data = (held != NULL && held->has_data) ||
                           (only != NULL ? only->number == version.number : version.has_data);
        version.copies = 1;
        (void)catalog_append(next, &version);
    }
    if (next->arena.failed) return;
    for (size_t i = next->tag_count; i > 0; i--) {
        const struct version *tagged = catalog_version(next, next->tags[i - 1].version);
        if (tagged == NULL || !tagged->has_data) catalog_remove_tag(next, &next->tags[i - 1]);
    }
    for (size_t i = 0; i < source->tag_count; i++) {
        const struct tag *tag = &source->tags[i];
        if (catalog_version(next, tag->version)->has_data)
            catalog_set_tag(next, tag->name, tag->version);
    }
    next->rules = arena_string(&next->arena, source->rules);
    if (newest_held(next, source) != next->head) catalog_move_head(next, newest_held(next, source));
}

static cairn_status fill_archive(cairn_store *store, cairn_store *archive,
                                 const struct version *only, cairn_error *error) {
    cairn_status status = survey_read(archive, error);
    if (status != CAIRN_OK) return status;
    status = group_vote(store->group, check_apart(store, archive, error), error);
    struct change change = {.kind = CHANGE_ARCHIVE, .store = store->catalog.store};
    if (status == CAIRN_OK) status = change_begin(archive, &change, error);
    if (status == CAIRN_OK) {
        const char *path = archive->survey.sites[0].path;
        status = check_follows(&store->catalog, &archive->catalog, path, error);
    }
    if (status == CAIRN_OK) status = copy_across(store, archive, only, error);
    if (status == CAIRN_OK) {
        mirror_history(&change.next, &archive->catalog, &store->catalog, only);

        status = change_commit(archive, &change, status, error);
    }
    change_end(archive, &change);
    return status;
}

cairn_status archive_versions(cairn_store *store, const struct selector *selector, const char *path,
                              cairn_error *error) {
    struct selector latest = {.kind = SELECT_LATEST};
    const struct version *version = NULL;
    cairn_store *archive = NULL;
    cairn_status status = survey_read(store, error);
    if (status == CAIRN_OK) {
        status = selector_resolve(selector != NULL ? selector : &latest, &store->catalog, true,
                                  &version, error);
    }
    if (status == CAIRN_OK) {
        status = store_open_archive(store, store->group->rank == 0 ? path : NULL, &archive, error);
        status = group_vote(store->group, status, error);
    }
    if (status == CAIRN_OK) {
        status = fill_archive(store, archive, selector != NULL ? version : NULL, error);
    }
    store_free(archive);
    store->distrusts_parent |= status == CAIRN_DAMAGED;
    if (status != CAIRN_OK) error_prefix(error, "cannot archive: ");
    return status;
}

cairn_status archive_saved(cairn_store *store, cairn_error *error) {
    struct selector saved = {.kind = SELECT_NUMBER, .number = store->position.version};
    return archive_versions(store, &saved, store->options.archive, error);
}
