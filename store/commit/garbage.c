/* Deleting what no version reaches. Whatever is in doubt stays. */
#include "commit/change.h"
#include "format/sealed_reader.h"

struct collection {
    const struct catalog *catalog;
    const char *directory;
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
    bool known = document_read(c->directory, &label, &bytes, &ignored) == CAIRN_OK &&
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
    if (!c->only_counts) file_remove(c->directory, file);
}

static void sweep(struct collection *c, const struct file_id *files, size_t count) {
    bool sure = true;
    for (size_t i = 0; i < count; i++) {
        enum reach reach = reach_of(c, files[i]);
        if (reach == UNREACHED) discard(c, files[i]);
        if (reach == IF_REFERRED) sure &= map_put(&c->doubtful, &files[i], sizeof *files, 0);
    }
    if (!sure || !resolve_doubts(c)) return;
    for (size_t i = 0; i < count; i++) {
        if (map_get(&c->doubtful, &files[i], sizeof *files) == 0) discard(c, files[i]);
    }
}

static size_t collect(struct collection c) {
    struct listing listing = {0};
    cairn_error ignored;
    if (directory_list(c.directory, &listing, &ignored) == CAIRN_OK && index_catalog(&c)) {
        sweep(&c, buffer_items(&listing.files, struct file_id),
              buffer_count(&listing.files, struct file_id));
    }
    listing_free(&listing);
    map_free(&c.doubtful);
    map_free(&c.layouts);
    map_free(&c.versions);
    return c.garbage;
}

void collect_garbage(const struct catalog *catalog, const char *directory) {
    (void)collect((struct collection){catalog, directory, .only_counts = false});
}

size_t count_garbage(const struct catalog *catalog, const char *directory) {
    return collect((struct collection){catalog, directory, .only_counts = true});
}

void collect_unfinished(const char *directory, uint64_t save_id) {
    struct listing listing = {0};
    cairn_error ignored;
    (void)directory_list(directory, &listing, &ignored);
    for (size_t i = 0; i < buffer_count(&listing.temporaries, struct file_id); i++) {
        file_remove_temporary(directory, buffer_items(&listing.temporaries, struct file_id)[i]);
    }
    for (size_t i = 0; save_id != 0 && i < buffer_count(&listing.files, struct file_id); i++) {
        struct file_id file = buffer_items(&listing.files, struct file_id)[i];
        if (file.id == save_id) file_remove(directory, file);
    }
    listing_free(&listing);
}
