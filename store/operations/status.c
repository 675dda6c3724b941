#include "operations/status.h"

#include <math.h>

#include "base/numbers.h"
#include "base/result.h"
#include "format/store_files.h"
#include "operations/results.h"
#include "redundancy/spread.h"
#include "sites/inventory_gather.h"
#include "sites/leases.h"

/* ---- Directories and writers ----------------------------------------------------------------- */

/* Local. A file that is deleted meanwhile counts as empty. */
static uint64_t bytes_listed(const struct volume *volume, struct file_listing *listing) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < listing->count; i++) {
        uint64_t size = listing->files[i].size;
        cairn_error ignored;
        if (size > 0 || volume_size(volume, listing->files[i].name, &size, &ignored) == CAIRN_OK)
            bytes += size;
    }
    file_listing_free(listing);
    return bytes;
}

/* Local. Encodes the site's index, its used and free bytes, and its writers' leases. */
static cairn_status encode_site(const struct tier *tier, size_t index, struct buffer *encoded,
                                cairn_error *error) {
    struct volume *volume = tier_site(tier, index)->volume;
    struct file_listing files = {0};
    struct file_listing catalogs = {0};
    struct buffer leases = {0};
    cairn_status status = files_list_with_pages(volume, &files, error);
    if (status == CAIRN_OK) status = files_list_catalogs(volume, &catalogs, error);
    if (status == CAIRN_OK)
        status = leases_list(volume, handle_host(tier_handle(tier)), KEEP_ENDED, &leases, error);
    put_u64(encoded, index);
    put_u64(encoded, bytes_listed(volume, &files) + bytes_listed(volume, &catalogs));
    put_u64(encoded, volume_free_space(volume));
    for (size_t i = 0; i < buffer_count(&leases, struct lease); i++) {
        const struct lease *lease = &buffer_items(&leases, struct lease)[i];
        if (lease->kind == LEASE_READER) continue;
        put_u64(encoded, lease->id);
        put_text(encoded, lease->host);
        put_u64(encoded, lease->pid);
        put_u8(encoded, lease->kind == LEASE_JOB);
    }
    put_u64(encoded, 0);
    buffer_free(&leases);
    return status == CAIRN_OK ? buffer_status(encoded, error) : status;
}

/* Local. A writer has a lease of the same id in each of its directories, and is listed once. */
static void decode_writers(struct reader *reader, struct arena *arena, struct map *seen,
                           struct buffer *writers) {
    for (uint64_t id; (id = get_u64(reader)) != 0;) {
        cairn_writer writer = {.host = arena_string(arena, get_text(reader, CAIRN_MAX_LABEL))};
        writer.process = get_u64(reader);
        writer.is_job = get_bool(reader);
        if (map_get(seen, &id, sizeof id) != MAP_ABSENT) continue;
        const cairn_writer *copy = arena_copy(arena, &writer, sizeof writer);
        put_bytes(writers, &copy, sizeof(const cairn_writer *));
        arena->failed |= writers->failed || !map_put(seen, &id, sizeof id, 0);
    }
}

/* Local. */
static void decode_sites(const struct tier *tier, struct gathered *parts,
                         cairn_store_status *result) {
    struct arena *arena = result_arena(result);
    const cairn_disk **disks = arena_new(arena, const cairn_disk *, tier_site_count(tier));
    struct map seen = {0};
    struct buffer writers = {0};
    for (int rank = 0; rank < tier_group(tier)->size; rank++) {
        for (struct reader *reader = &parts->of[rank]; reader_has_more(reader) && !arena->failed;) {
            const struct site *site = tier_site(tier, get_u64(reader));
            cairn_disk disk = {arena_string(arena, site->address),
                               .host = arena_string(arena, site->host)};
            disk.used_bytes = get_u64(reader);
            disk.free_bytes = get_u64(reader);
            disks[result->disk_count++] = arena_copy(arena, &disk, sizeof disk);
            result->used_bytes += disk.used_bytes;
            decode_writers(reader, arena, &seen, &writers);
        }
    }
    result->disks = disks;
    result->writer_count = buffer_count(&writers, const cairn_writer *);
    result->writers = arena_copy(arena, writers.data, writers.size);
    buffer_free(&writers);
    map_free(&seen);
}

static cairn_status survey_sites(struct tier *tier, cairn_store_status *result,
                                 cairn_error *error) {
    struct buffer mine = {0};
    struct gathered parts = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site) && site->has_catalog && !site->is_repeat)
            status = encode_site(tier, i, &mine, error);
    }
    status = group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error);
    if (status == CAIRN_OK) decode_sites(tier, &parts, result);
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

/* ---- Versions -------------------------------------------------------------------------------- */

static bool has_archive(const struct catalog *catalog) {
    return catalog->has_archive || catalog->reads_archive || catalog->is_archive;
}

/* Local. `files` is NULL if the tier does not keep the version. */
static cairn_kept_version count_copies(const struct tier *tier, const struct inventory *inventory,
                                       const struct version *version,
                                       const struct version_files *files) {
    const struct catalog *catalog = tier_catalog(tier);
    struct spread spread = {0};
    if (files != NULL && !files->table_is_lost) spread = spread_of_version(tier, inventory, files);
    size_t copies = min_u64(spread.copies, tier_listed_count(tier));
    int archived = !catalog->is_archive && version->data[OTHER_TIER] == DATA_WHOLE;
    /* With an archive, it is routine that a version stayed behind on other nodes. */
    bool is_expected = version_is_whole(version) || !has_archive(catalog);
    return (cairn_kept_version){
        .visible_copies = (unsigned)copies,
        .losses = (int)copies + archived - 1,
        .domain_losses = (int)min_u64(spread.domains, copies) + archived - 1,
        .is_short = files != NULL && is_expected && copies < spread_copies_due(catalog, version)};
}

/* Local. Returns whether any version is short of copies. */
static bool list_kept(const struct tier *tier, const struct inventory *inventory,
                      const struct required_files *required, cairn_store_status *result) {
    const struct catalog *catalog = tier_catalog(tier);
    struct arena *arena = result_arena(result);
    const struct line *line = catalog_line(catalog, arena);
    const cairn_kept_version **items =
        arena_new(arena, const cairn_kept_version *, catalog->version_count);
    size_t unlisted = required_version_count(required);
    bool is_any_short = false;
    for (size_t i = catalog->version_count; i-- > 0 && !arena->failed;) {
        const struct version *version = &catalog->versions[i];
        const struct version_files *files =
            version_is_kept(version) ? &required_versions(required)[--unlisted] : NULL;
        if (files == NULL && (catalog->is_archive || version->data[OTHER_TIER] != DATA_WHOLE))
            continue;
        cairn_kept_version kept = count_copies(tier, inventory, version, files);
        kept.version = describe_version(arena, catalog, line, version);
        items[result->kept_count++] = arena_copy(arena, &kept, sizeof kept);
        is_any_short |= kept.is_short;
    }
    result->kept = items;
    return is_any_short;
}

/* Local. */
static void describe_progress(const struct catalog *catalog, cairn_store_status *result) {
    struct arena *arena = result_arena(result);
    const struct line *line = catalog_line(catalog, arena);
    const struct version *head = catalog_head(catalog);
    result->versions = catalog_last_number(catalog);
    result->has_archive = has_archive(catalog);
    if (head == NULL) return;
    result->head_version = describe_version(arena, catalog, line, head);
    const struct version *saved = &catalog->versions[catalog->version_count - 1];
    while (saved->detached && saved > catalog->versions) saved--;
    result->last_saved = describe_version(arena, catalog, line, saved);
    result->saved_on = arena_string(arena, catalog->saved_on);

    const struct version *archived = head;
    int archive = catalog->is_archive ? OWN_TIER : OTHER_TIER;
    while (archived != NULL && archived->data[archive] != DATA_WHOLE)
        archived = catalog_parent(catalog, archived);
    if (archived == NULL) return;
    result->last_archived = describe_version(arena, catalog, line, archived);
    result->iterations_behind = head->iteration - archived->iteration;
    result->seconds_behind = fmax(head->time - archived->time, 0);
}

static cairn_status gather_once(struct tier *tier, cairn_store_status **result, bool *is_short,
                                cairn_error *error) {
    struct required_files required = {0};
    struct inventory inventory = {0};
    struct inventory_request request = {tier_sites(tier), tier_site_count(tier),
                                        .needs = &required};
    *result = result_new(sizeof **result);
    cairn_status status = group_vote(tier_group(tier), result_status(*result, error), error);
    if (status == CAIRN_OK)
        status = required_files_gather(tier, tier_catalog(tier), NULL, false, &required, error);
    if (status == CAIRN_OK) status = inventory_gather(tier, status, &request, &inventory, error);
    if (status == CAIRN_OK) status = survey_sites(tier, *result, error);
    if (status == CAIRN_OK) {
        *is_short = list_kept(tier, &inventory, &required, *result);
        describe_progress(tier_catalog(tier), *result);
        status = group_vote(tier_group(tier), result_status(*result, error), error);
    }
    inventory_free(&inventory);
    required_files_free(&required);
    return status;
}

/* A version that a job has just pruned looks short of copies, so that is believed only if no commit
 * came between, or if it is found again and again. */
cairn_status status_gather(cairn_store *store, cairn_store_status **result, cairn_error *error) {
    cairn_store_status *found = NULL;
    cairn_status status = store_refresh(store, error);
    for (int restarts = 0; status == CAIRN_OK && restarts <= MOST_RESTARTS; restarts++) {
        uint64_t generation = tier_catalog(store->nodes)->generation;
        bool is_short = false;
        result_free(found);
        status = gather_once(store->nodes, &found, &is_short, error);
        if (status != CAIRN_OK || !is_short) break;
        status = store_refresh(store, error);
        if (tier_catalog(store->nodes)->generation == generation) break;
    }
    cairn_store_info *info = NULL;
    if (status == CAIRN_OK)
        status =
            group_vote(handle_group(store->handle), describe_store(store, &info, error), error);
    if (status == CAIRN_OK) {
        found->info = info;
        result_adopt(found, info);
    } else {
        result_free(info);
    }
    *result = result_if(status, found);
    return status;
}
