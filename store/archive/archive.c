#include "archive/archive.h"

#include "commit/change.h"
#include "redundancy/copy.h"

static uint64_t first_ancestor(const struct catalog *catalog) {
    return catalog->ancestor_count > 0 ? catalog->ancestors[0] : catalog->id;
}

/* Local. An archive's catalog would replace the history of one of the store's own directories. */
static cairn_status check_apart(const struct tier *tier, const struct tier *archive,
                                cairn_error *error) {
    if (tier_home(archive) == NULL) return CAIRN_OK;
    const char *path = volume_address(tier_home(archive));
    bool same = false;
    cairn_status status = tier_has_volume(tier, tier_home(archive), &same, error);
    same |= first_ancestor(tier_catalog(archive)) == first_ancestor(tier_catalog(tier));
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

static cairn_status plan_archive(const struct copy_job *job, struct placement *placement,
                                 cairn_error *error) {
    uint32_t target = (uint32_t)job->site_count - 1;
    for (size_t v = 0; v < required_version_count(job->needs); v++) {
        const struct version_files *needs = &required_versions(job->needs)[v];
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
                status = check_bundle(job->tier, placement->inventory, bundle, error);
            }
        }
        if (status == CAIRN_OK) continue;
        error_prefix(error, "%s: ", version_text(needs->version).text);
        return status;
    }
    return CAIRN_OK;
}

/* The statistics of the whole history go along with the chosen data. */
static cairn_status copy_across(struct tier *tier, const struct tier *archive,
                                const struct version *only, cairn_error *error) {
    struct required_files needs = {0};
    size_t count = tier_site_count(tier);
    struct site *sites = arena_extend(&needs.arena, tier_sites(tier), count, 1, sizeof *sites);
    if (sites != NULL) sites[count] = tier_sites(archive)[0];
    struct copy_job job = {sites, count + 1, &needs, plan_archive, .tier = tier};
    cairn_status status =
        required_files_gather(tier, tier_catalog(tier), only, true, &needs, error);
    if (status == CAIRN_OK) status = copy_files(&job, error);
    inventory_free(&job.damaged);
    required_files_free(&needs);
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

static cairn_status fill_archive(struct tier *tier, struct tier *archive,
                                 const struct version *only, cairn_error *error) {
    cairn_status status = tier_refresh(archive, error);
    if (status != CAIRN_OK) return status;
    struct committer *committer = committer_new(archive);
    status = committer != NULL ? check_apart(tier, archive, error) : fail_memory(error);
    status = group_vote(tier_group(tier), status, error);
    struct change change = {.kind = CHANGE_ARCHIVE, .store = tier_catalog(tier)->store};
    if (status == CAIRN_OK) status = change_begin(committer, &change, error);
    if (status == CAIRN_OK) {
        const char *path = tier_site(archive, 0)->address;
        status = check_follows(tier_catalog(tier), tier_catalog(archive), path, error);
    }
    if (status == CAIRN_OK) status = copy_across(tier, archive, only, error);
    if (status == CAIRN_OK) {
        mirror_history(&change.next, tier_catalog(archive), tier_catalog(tier), only);

        status = change_commit(&change, status, error);
    }
    change_end(&change);
    committer_free(committer);
    return status;
}

cairn_status archive_versions(struct tier *tier, const struct selector *selector, const char *path,
                              cairn_error *error) {
    struct selector latest = {.kind = SELECT_LATEST};
    const struct version *version = NULL;
    struct tier *archive = NULL;
    cairn_status status = tier_refresh(tier, error);
    if (status == CAIRN_OK) {
        status = selector_resolve(selector != NULL ? selector : &latest, tier_catalog(tier), true,
                                  &version, error);
    }
    if (status == CAIRN_OK) {
        status = tier_new(tier_handle(tier), tier_group(tier)->rank == 0 ? path : NULL, NULL, 0,
                          &archive, error);
        status = group_vote(tier_group(tier), status, error);
    }
    if (status == CAIRN_OK) {
        status = fill_archive(tier, archive, selector != NULL ? version : NULL, error);
    }
    tier_free(archive);
    if (status == CAIRN_DAMAGED) tier_note_damage(tier, true);
    if (status != CAIRN_OK) error_prefix(error, "cannot archive: ");
    return status;
}
