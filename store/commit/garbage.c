#include "commit/garbage.h"

#include "base/workers.h"
#include "commit/held_files.h"
#include "format/document.h"
#include "history/trim.h"
#include "model/thinning.h"

struct search {
    const struct catalog *catalog;
    const struct volume *volume;
    struct map versions; /* From a save's id to its version's place. */
    struct map layouts;
    struct map pages; /* Filled only if they are listed. */
    struct map uploads;
    struct map
        doubtful; /* Segments that are pruned or thinned: 1 once a kept version refers to it. */
    size_t unreferred;
};

static bool index_uploads(const struct catalog *catalog, struct map *uploads) {
    bool fits = true;
    for (size_t i = 0; i < catalog->upload_count && fits; i++) {
        fits = map_put(uploads, &catalog->uploads[i].file, sizeof(struct file_id), 0);
    }
    return fits;
}

static bool index_catalog(struct search *search) {
    for (size_t i = 0; i < search->catalog->version_count; i++) {
        const struct version *version = &search->catalog->versions[i];
        if (!map_put(&search->versions, &version->id, sizeof version->id, i) ||
            !map_put(&search->layouts, &version->layout, sizeof version->layout, 0)) {
            return false;
        }
    }
    return index_uploads(search->catalog, &search->uploads);
}

static bool index_pages(struct search *search) {
    const struct catalog *catalog = search->catalog;
    bool fits = true;
    for (size_t i = 0; i < catalog->page_count && fits; i++)
        fits = map_put(&search->pages, &catalog->pages[i].id, sizeof(uint64_t), 0);
    for (size_t i = 0; i < catalog->version_count && fits; i++)
        fits = map_put(&search->pages, &catalog->versions[i].page, sizeof(uint64_t), 0);
    return fits;
}

/* The resident version whose save wrote the file, or NULL. */
static const struct version *owner_of(const struct search *search, struct file_id file) {
    size_t place = map_get(&search->versions, &file.id, sizeof file.id);
    return place != MAP_ABSENT ? &search->catalog->versions[place] : NULL;
}

enum reach { REACHED, UNREACHED, IF_REFERRED };

static enum reach reach_by(const struct map *ids, struct file_id file) {
    return map_get(ids, &file.id, sizeof file.id) != MAP_ABSENT ? REACHED : UNREACHED;
}

static enum reach reach_of(const struct search *search, struct file_id file) {
    if (map_get(&search->uploads, &file, sizeof file) != MAP_ABSENT) return REACHED;
    const struct version *version = owner_of(search, file);
    if (file.kind == FILE_TABLE && version != NULL)
        return trim_removes(search->catalog, version) ? UNREACHED : REACHED;
    /* An index or a page comes to an archive only after it has been committed on the nodes, and its
     * name has no epoch. So it is never a stray there. */
    if (file.kind == FILE_MARKER || (search->catalog->is_archive && !file_is_segment(file)))
        return REACHED;
    if (file.kind == FILE_LAYOUT) return reach_by(&search->layouts, file);
    if (file.kind == FILE_PAGE) return reach_by(&search->pages, file);
    if (version != NULL) {
        bool is_thinned_away = version->thinned[OWN_TIER] && file.slot >= version->ranks;
        return version_is_kept(version) && !is_thinned_away ? REACHED : IF_REFERRED;
    }
    /* It may be the segment of a version that is only in a page. */
    return file_is_segment(file) && search->catalog->page_count > 0 ? IF_REFERRED : UNREACHED;
}

/* False if it cannot be told what the version refers to. */
static bool mark_referred(struct search *search, const struct version *version) {
    struct file_label label = {search->catalog->store, version_table(version)};
    struct buffer bytes = {0};
    struct table table = {0};
    cairn_error ignored;
    cairn_status status = document_read(search->volume, &label, &bytes, &ignored);
    if (status == CAIRN_OK) status = table_decode(&table, bytes.data, bytes.size, &ignored);
    bool known = status == CAIRN_OK;
    if (known && version->thinned[OWN_TIER]) table_thin(&table, version->ranks);
    for (size_t slot = 0; known && slot < table.slots; slot++) {
        const struct bundle *bundle = &table.bundles[slot];
        for (size_t i = 1; known && i < bundle->count; i++) {
            if (map_get(&search->doubtful, &bundle->files[i], sizeof(struct file_id)) != 0)
                continue;
            known = map_put(&search->doubtful, &bundle->files[i], sizeof(struct file_id), 1);
            search->unreferred--;
        }
    }
    table_clear(&table);
    buffer_free(&bytes);
    /* A missing version that left no table here was saved on other nodes. */
    return known || (status == CAIRN_NOT_FOUND && !version_is_whole(version));
}

/* Newest first, since what is referred to at all is mostly referred to by the head. */
static bool resolve_doubts(struct search *search) {
    search->unreferred = search->doubtful.count;
    for (size_t i = search->catalog->version_count; i > 0 && search->unreferred > 0; i--) {
        const struct version *version = &search->catalog->versions[i - 1];
        if (version_is_kept(version) && version->refers && !mark_referred(search, version))
            return false;
    }
    return true;
}

/* Other drafts are left to garbage_remove_drafts(), which does not list pages. */
static enum reach reach_of_listed(const struct search *search, const struct listed_file *listed) {
    if (!listed->is_draft) return reach_of(search, listed->file);
    return listed->file.kind == FILE_PAGE ? UNREACHED : REACHED;
}

static void select_garbage(struct search *search, struct garbage *garbage) {
    const struct listed_file *first = garbage->listing.files;
    const struct listed_file *end = first + garbage->listing.count;
    struct buffer unreached = {0};
    struct buffer owned = {0};
    bool is_sure = true;
    for (const struct listed_file *listed = first; listed < end; listed++) {
        enum reach reach = reach_of_listed(search, listed);
        if (reach != REACHED) put_bytes(&unreached, listed, sizeof *listed);
        if (reach == IF_REFERRED)
            is_sure &= map_put(&search->doubtful, &listed->file, sizeof listed->file, 0);
    }
    bool is_resolved = is_sure && resolve_doubts(search);
    for (size_t i = 0; i < buffer_count(&unreached, struct listed_file) && is_sure; i++) {
        const struct listed_file *listed = &buffer_items(&unreached, struct listed_file)[i];
        size_t referred = map_get(&search->doubtful, &listed->file, sizeof listed->file);
        if (referred != MAP_ABSENT && (referred != 0 || !is_resolved)) continue;
        bool is_stray = owner_of(search, listed->file) == NULL ||
                        listed->file.kind == FILE_LAYOUT || listed->file.kind == FILE_PAGE;
        put_bytes(is_stray ? &garbage->files : &owned, listed, sizeof *listed);
    }
    garbage->strays = garbage_count(garbage);
    if (owned.size > 0) put_bytes(&garbage->files, owned.data, owned.size);
    garbage->is_complete =
        is_resolved && !garbage->files.failed && !unreached.failed && !owned.failed;
    buffer_free(&owned);
    buffer_free(&unreached);
}

void garbage_find(struct garbage *garbage, const struct catalog *catalog,
                  const struct volume *volume, bool with_pages) {
    struct search search = {.catalog = catalog, .volume = volume};
    cairn_error ignored;
    cairn_status status = with_pages ? files_list_with_pages(volume, &garbage->listing, &ignored)
                                     : files_list(volume, &garbage->listing, &ignored);
    if (status == CAIRN_OK && index_catalog(&search) && (!with_pages || index_pages(&search)))
        select_garbage(&search, garbage);
    map_free(&search.doubtful);
    map_free(&search.uploads);
    map_free(&search.pages);
    map_free(&search.layouts);
    map_free(&search.versions);
}

static bool lists_upload(const struct catalog *catalog, struct file_id file) {
    for (size_t i = 0; i < catalog->upload_count; i++) {
        if (file_equal(catalog->uploads[i].file, file)) return true;
    }
    return false;
}

void garbage_add_ended_uploads(struct garbage *garbage, const struct catalog *before,
                               const struct catalog *next) {
    for (size_t i = 0; i < garbage->listing.count; i++) {
        const struct listed_file *listed = &garbage->listing.files[i];
        if (listed->is_draft && lists_upload(before, listed->file) &&
            !lists_upload(next, listed->file))
            put_bytes(&garbage->files, listed, sizeof *listed);
    }
}

void garbage_spare_strays(struct garbage *garbage) {
    if (garbage->strays == 0) return;
    size_t size = garbage->strays * sizeof(struct listed_file);
    garbage->files.size -= size;
    memmove(garbage->files.data, garbage->files.data + size, garbage->files.size);
    garbage->strays = 0;
}

struct deletion {
    const struct listed_file *files;
    struct volume *volume;
};

static cairn_status delete_one(void *context, unsigned worker, size_t index, cairn_error *error) {
    (void)worker;
    (void)error;
    const struct deletion *deletion = context;
    volume_remove(deletion->volume, deletion->files[index].name);
    return CAIRN_OK;
}

/* In a bucket the leader deletes every rank's files, at a round trip each. */
static void delete_files(struct volume *volume, const struct listed_file *files, size_t count) {
    enum { REMOTE_THREADS = 32 };
    struct deletion deletion = {files, volume};
    struct work work = {.count = count,
                        .threads =
                            volume_traits(volume_address(volume)).is_remote ? REMOTE_THREADS : 1,
                        .context = &deletion,
                        .run = delete_one};
    cairn_error ignored;
    (void)work_run(&work, &ignored);
}

/* A reader must not cost the job its next save, which is taken to be as large as what it holds. */
static bool has_room_beside(const struct volume *volume, const struct listed_file *held,
                            size_t count) {
    uint64_t room = volume_free_space(volume);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && room != UINT64_MAX; i++) {
        uint64_t size = 0;
        cairn_error ignored;
        if (volume_size(volume, held[i].name, &size, &ignored) == CAIRN_OK) bytes += size;
    }
    return room >= bytes + bytes / 4;
}

void garbage_delete(struct garbage *garbage, const struct tier *tier, struct volume *volume) {
    struct listed_file *files = buffer_items(&garbage->files, struct listed_file);
    size_t count = garbage_count(garbage);
    if (count == 0) return;
    size_t held = held_files_first(tier, volume, files, count);
    delete_files(volume, files + held, count - held);
    if (held > 0 && !has_room_beside(volume, files, held)) delete_files(volume, files, held);
}

void garbage_free(struct garbage *garbage) {
    buffer_free(&garbage->files);
    file_listing_free(&garbage->listing);
}

/* A writer takes its lease before it begins a draft, so leases are read after the listing. */
void garbage_remove_drafts(const struct tier *tier, struct volume *volume, unsigned rivals) {
    struct file_listing listing = {0};
    struct map uploads = {0};
    cairn_error ignored;
    if (index_uploads(tier_catalog(tier), &uploads)) (void)files_list(volume, &listing, &ignored);
    bool is_alone = false;
    for (size_t i = 0; i < listing.count; i++) {
        const struct listed_file *listed = &listing.files[i];
        if (!listed->is_draft ||
            map_get(&uploads, &listed->file, sizeof listed->file) != MAP_ABSENT)
            continue;
        if (!is_alone && leases_site_has_rival(tier, volume, rivals)) break;
        is_alone = true;
        volume_remove(volume, listed->name);
    }
    map_free(&uploads);
    file_listing_free(&listing);
}

void garbage_remove_save(struct volume *volume, uint64_t save_id) {
    struct file_listing listing = {0};
    cairn_error ignored;
    (void)files_list(volume, &listing, &ignored);
    for (size_t i = 0; i < listing.count; i++) {
        if (listing.files[i].file.id == save_id) volume_remove(volume, listing.files[i].name);
    }
    file_listing_free(&listing);
}
