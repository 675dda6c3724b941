#include "commit/held_files.h"

#include "base/map.h"
#include "format/document.h"
#include "model/table.h"
#include "sites/leases.h"

/* A failure here or below costs at most a reader its version, which it then reports as pruned. */
static void add_version(const struct tier *tier, const struct volume *volume, uint64_t id,
                        struct map *held) {
    struct file_label label = {tier_catalog(tier)->store, {.id = id, .kind = FILE_TABLE}};
    struct buffer bytes = {0};
    struct table table = {0};
    cairn_error ignored;
    (void)map_put(held, &label.file, sizeof label.file, 0);
    bool is_read = document_read(volume, &label, &bytes, &ignored) == CAIRN_OK &&
                   table_decode(&table, bytes.data, bytes.size, &ignored) == CAIRN_OK;
    for (size_t slot = 0; is_read && slot < table.slots; slot++) {
        const struct bundle *bundle = &table.bundles[slot];
        for (size_t i = 0; i < bundle->count; i++)
            (void)map_put(held, &bundle->files[i], sizeof(struct file_id), 0);
    }
    table_clear(&table);
    buffer_free(&bytes);
}

size_t held_files_first(const struct tier *tier, struct volume *volume, struct listed_file *files,
                        size_t count) {
    struct buffer ids = {0};
    struct map held = {0};
    leases_list_held(tier, volume, &ids);
    for (size_t i = 0; i < buffer_count(&ids, uint64_t); i++)
        add_version(tier, volume, buffer_items(&ids, uint64_t)[i], &held);
    size_t found = 0;
    for (size_t i = 0; i < count && held.count > 0; i++) {
        struct listed_file listed = files[i];
        /* A table does not name its layout's files, and layouts are small. */
        if (listed.file.kind != FILE_LAYOUT &&
            map_get(&held, &listed.file, sizeof listed.file) == MAP_ABSENT)
            continue;
        files[i] = files[found];
        files[found++] = listed;
    }
    map_free(&held);
    buffer_free(&ids);
    return found;
}
