#include "sites/required_files.h"

#include "sites/index.h"

struct file_id index_file(const struct version *version, size_t which) {
    return which < TWINS ? version_layout(version, (uint32_t)which) : version_table(version);
}

static void need_file(struct required_files *needs, struct file_id file,
                      const struct version *version) {
    if (!map_put(&needs->files, &file, sizeof file, version->number)) needs->arena.failed = true;
}

void required_files_add(struct required_files *needs, const struct version *version,
                        const struct table *table) {
    struct version_files added = {.version = version, .with_data = table != NULL};
    for (size_t i = 0; i < INDEX_FILES; i++) need_file(needs, index_file(version, i), version);
    size_t slots = table != NULL ? table->slots : 0;
    added.bundles = arena_new(&needs->arena, struct bundle, slots);
    for (size_t slot = 0; slot < slots && !needs->arena.failed; slot++) {
        struct bundle bundle = table->bundles[slot];
        for (size_t i = 0; i < bundle.count; i++) need_file(needs, bundle.files[i], version);
        bundle.files = arena_copy(&needs->arena, bundle.files, bundle.count * sizeof *bundle.files);
        if (bundle.count > 0) added.bundles[added.count++] = bundle;
    }
    put_bytes(&needs->versions, &added, sizeof added);
    needs->arena.failed |= needs->versions.failed;
}

static void need_page(struct required_files *needs, uint64_t id, uint64_t number) {
    struct file_id file = page_file(id);
    if (id == 0 || map_get(&needs->files, &file, sizeof file) != MAP_ABSENT) return;
    put_bytes(&needs->pages, &file, sizeof file);
    needs->arena.failed |=
        needs->pages.failed || !map_put(&needs->files, &file, sizeof file, number);
}

void required_files_add_pages(struct required_files *needs, const struct catalog *catalog) {
    for (size_t i = 0; i < catalog->page_count; i++)
        need_page(needs, catalog->pages[i].id, (i + 1) * PAGE_VERSIONS);
    for (size_t i = 0; i < catalog->version_count; i++)
        need_page(needs, catalog->versions[i].page, catalog->versions[i].number);
}

cairn_status required_files_gather(struct tier *tier, const struct catalog *catalog,
                                   const struct version *only, bool every_index,
                                   struct required_files *needs, cairn_error *error) {
    struct table table = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < catalog->version_count && status == CAIRN_OK; i++) {
        const struct version *version = &catalog->versions[i];
        bool with_data = only != NULL ? version == only : version_is_kept(version);
        if (!with_data) {
            if (every_index) required_files_add(needs, version, NULL);
            continue;
        }
        status = index_fetch_table(tier, version, &table, error);
        bool lost = status == CAIRN_DAMAGED;
        if (lost) {
            table_clear(&table);
            status = CAIRN_OK;
        }
        if (status == CAIRN_OK) required_files_add(needs, version, &table);
        if (lost && !needs->arena.failed) {
            required_versions(needs)[required_version_count(needs) - 1].table_is_lost = true;
        }
    }
    table_clear(&table);
    return status;
}

void required_files_free(struct required_files *needs) {
    map_free(&needs->files);
    buffer_free(&needs->pages);
    buffer_free(&needs->versions);
    arena_free(&needs->arena);
}
