#include "archive/uploads.h"

#include "format/sealed_reader.h"
#include "format/store_files.h"
#include "sites/refresh.h"

struct upload_key {
    uint64_t version_id;
    struct file_id file;
};

cairn_status archive_view_open(struct archive_view *view, const char *address, double timeout,
                               cairn_error *error) {
    cairn_group alone = group_alone();
    cairn_options options = {.timeout = timeout, .threads = 1};
    cairn_status status = handle_open(CAIRN_OK, &alone, &options, &view->handle, error);
    return status == CAIRN_OK ? tier_new(view->handle, address, NULL, 0, &view->tier, error)
                              : status;
}

void archive_view_close(struct archive_view *view) {
    map_free(&view->arrived);
    map_free(&view->uploads);
    tier_free(view->tier);
    if (view->handle != NULL) handle_close(view->handle);
}

cairn_status archive_view_reindex(struct archive_view *view, cairn_error *error) {
    map_free(&view->uploads);
    const struct catalog *catalog = tier_catalog(view->tier);
    if (catalog->upload_count == 0) map_free(&view->arrived);
    for (size_t i = 0; i < catalog->upload_count; i++) {
        struct upload_key key = {catalog->uploads[i].version_id, catalog->uploads[i].file};
        if (!map_put(&view->uploads, &key, sizeof key, i)) return fail_memory(error);
    }
    return CAIRN_OK;
}

cairn_status archive_view_update(struct archive_view *view, bool *changed, cairn_error *error) {
    uint64_t generation = 0;
    cairn_status status = catalog_files_next_generation(tier_home(view->tier), &generation, error);
    /* An archive in format 1 has no folder of catalogs to tell by. */
    *changed = status != CAIRN_OK || generation == 0 || generation != view->generation;
    if (!*changed) return CAIRN_OK;
    view->generation = 0;
    status = tier_refresh(view->tier, error);
    if (status == CAIRN_OK) status = archive_view_reindex(view, error);
    if (status == CAIRN_OK) view->generation = generation;
    return status;
}

const struct upload *archive_view_find(const struct archive_view *view, uint64_t version_id,
                                       struct file_id file) {
    struct upload_key key = {version_id, file};
    size_t place = map_get(&view->uploads, &key, sizeof key);
    return place != MAP_ABSENT ? &tier_catalog(view->tier)->uploads[place] : NULL;
}

cairn_status fail_missing_archive(const char *address, cairn_error *error) {
    return fail(error, CAIRN_IO,
                "there is no archive at %s, but this store has had one; mount it or, to start a "
                "new one there, run `cairn archive`",
                address);
}

/* A copy from an earlier epoch may be one that a paused writer is about to delete, unless the
 * archive has reached the file all along. */
cairn_status upload_has_arrived(const struct volume *archive, struct hash store,
                                const struct upload *upload, bool *arrived, cairn_error *error) {
    uint64_t epoch = upload->epoch;
    cairn_status status = upload->is_reached || epoch == 0
                              ? CAIRN_OK
                              : file_last_epoch(archive, upload->file, &epoch, error);
    *arrived = status == CAIRN_OK && epoch >= upload->epoch;
    if (*arrived) {
        struct sealed_file file;
        status = sealed_open(&file, archive, (struct file_label){store, upload->file}, error);
        sealed_close(&file);
        *arrived = status == CAIRN_OK;
    }
    return status == CAIRN_NOT_FOUND || status == CAIRN_DAMAGED ? CAIRN_OK : status;
}

cairn_status archive_view_has_arrived(struct archive_view *view, const struct upload *upload,
                                      bool *arrived, cairn_error *error) {
    uint64_t key[] = {upload->version_id, upload->file.id, upload->file.slot, upload->file.kind,
                      upload->epoch};
    *arrived = map_get(&view->arrived, key, sizeof key) != MAP_ABSENT;
    if (*arrived) return CAIRN_OK;
    cairn_status status = upload_has_arrived(tier_home(view->tier), tier_catalog(view->tier)->store,
                                             upload, arrived, error);
    if (*arrived) (void)map_put(&view->arrived, key, sizeof key, 0);
    return status;
}
