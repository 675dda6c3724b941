#include "commit/garbage.h"

#include "format/document.h"
#include "format/store_files.h"
#include "model/table.h"

struct collection {
    const struct catalog *catalog;
    struct volume *volume;
    struct map versions; /* From a save's id to its version's number. */
    struct map layouts;
    struct map doubtful; /* Segments of pruned versions: 1 once a live version refers to one. */
    size_t unreferred;
    bool only_counts;
    size_t garbage;
};

static bool index_catalog(struct collection *c) {
    for (size_t i = 0; i < c->catalog->version_count; i++) {
        const struct version *version = &c->catalog->versions[i];
        if (!map_put(&c->versions, &version->id, sizeof version->id, version->number) ||
            !map_put(&c->layouts, &version->layout, sizeof version->layout, 0)) {
            return false;
        }
    }
    return true;
}

enum reach { REACHED, UNREACHED, IF_REFERRED };

static enum reach reach_of(const struct collection *c, struct file_id file) {
    if (file.kind == FILE_CATALOG) return REACHED;
    if (file.kind == FILE_LAYOUT) {
        return map_get(&c->layouts, &file.id, sizeof file.id) != MAP_ABSENT ? REACHED : UNREACHED;
    }
    const struct version *version =
        catalog_version(c->catalog, map_get(&c->versions, &file.id, sizeof file.id));
    if (version == NULL) return UNREACHED;
    return file.kind == FILE_TABLE || version->has_data ? REACHED : IF_REFERRED;
}

static bool mark_referred(struct collection *c, const struct version *version) {
    struct file_label label = {c->catalog->store, version_table(version)};
    struct buffer bytes = {0};
    struct table table = {0};
    cairn_error ignored;
    bool known = document_read(c->volume, &label, &bytes, &ignored) == CAIRN_OK &&
                 table_decode(&table, bytes.data, bytes.size, &ignored) == CAIRN_OK;
    for (size_t slot = 0; known && slot < table.slots; slot++) {
        const struct bundle *bundle = &table.bundles[slot];
        for (size_t i = 1; known && i < bundle->count; i++) {
            if (map_get(&c->doubtful, &bundle->files[i], sizeof(struct file_id)) != 0) continue;
            known = map_put(&c->doubtful, &bundle->files[i], sizeof(struct file_id), 1);
            c->unreferred--;
        }
    }
    table_clear(&table);
    buffer_free(&bytes);
    return known;
}

/* Newest first, since what is referred to at all is mostly referred to by the head. */
static bool resolve_doubts(struct collection *c) {
    c->unreferred = c->doubtful.count;
    for (size_t i = c->catalog->version_count; i > 0 && c->unreferred > 0; i--) {
        const struct version *version = &c->catalog->versions[i - 1];
        if (version->has_data && version->refers && !mark_referred(c, version)) return false;
    }
    return true;
}

static void discard(struct collection *c, struct file_id file) {
    c->garbage++;
    if (!c->only_counts) volume_remove(c->volume, file_name(file).text);
}

static void sweep(struct collection *c, const struct listed_file *files, size_t count) {
    bool sure = true;
    for (size_t i = 0; i < count; i++) {
        if (files[i].is_draft) continue;
        enum reach reach = reach_of(c, files[i].file);
        if (reach == UNREACHED) discard(c, files[i].file);
        if (reach == IF_REFERRED)
            sure &= map_put(&c->doubtful, &files[i].file, sizeof(struct file_id), 0);
    }
    if (!sure || !resolve_doubts(c)) return;
    for (size_t i = 0; i < count; i++) {
        if (map_get(&c->doubtful, &files[i].file, sizeof(struct file_id)) == 0)
            discard(c, files[i].file);
    }
}

static size_t collect(struct collection c) {
    struct file_listing listing = {0};
    cairn_error ignored;
    if (files_list(c.volume, &listing, &ignored) == CAIRN_OK && index_catalog(&c)) {
        sweep(&c, listing.files, listing.count);
    }
    file_listing_free(&listing);
    map_free(&c.doubtful);
    map_free(&c.layouts);
    map_free(&c.versions);
    return c.garbage;
}

void garbage_collect(const struct catalog *catalog, struct volume *volume) {
    (void)collect((struct collection){catalog, volume, .only_counts = false});
}

size_t garbage_count(const struct catalog *catalog, struct volume *volume) {
    return collect((struct collection){catalog, volume, .only_counts = true});
}

void garbage_remove_unfinished(struct volume *volume, uint64_t save_id) {
    struct file_listing listing = {0};
    cairn_error ignored;
    (void)files_list(volume, &listing, &ignored);
    for (const struct listed_file *listed = listing.files; listed < listing.files + listing.count;
         listed++) {
        if (listed->is_draft || (save_id != 0 && listed->file.id == save_id))
            volume_remove(volume, listed->name);
    }
    file_listing_free(&listing);
}
