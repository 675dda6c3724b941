#include "archive/upload_list.h"

#include "commit/garbage.h"

void upload_list_cancel(struct catalog *next, uint64_t version_id) {
    size_t kept = 0;
    for (size_t i = 0; i < next->upload_count; i++) {
        if (next->uploads[i].version_id != version_id) next->uploads[kept++] = next->uploads[i];
    }
    next->upload_count = kept;
}

/* What the catalog that is being replaced says of each file. */
struct known_files {
    struct map
        reached;       /* To 1 if the archive has it and the catalog reaches it, and otherwise 0. */
    struct map listed; /* To the place of an upload of it, for any version. */
};

static bool find_known_files(const struct tier *archive, struct known_files *known) {
    const struct catalog *catalog = tier_catalog(archive);
    struct garbage garbage = {0};
    garbage_find(&garbage, catalog, tier_home(archive), false);
    bool fits = garbage.is_complete;
    for (size_t i = 0; i < garbage.listing.count && fits; i++) {
        const struct listed_file *listed = &garbage.listing.files[i];
        if (!listed->is_draft)
            fits = map_put(&known->reached, &listed->file, sizeof listed->file, 1);
    }
    for (size_t i = 0; i < garbage_count(&garbage) && fits; i++) {
        fits = map_put(&known->reached, &buffer_items(&garbage.files, struct listed_file)[i].file,
                       sizeof(struct file_id), 0);
    }
    /* In doubt, no file counts as reached, which only costs a copy. */
    if (!fits) map_free(&known->reached);
    garbage_free(&garbage);
    fits = true;
    for (size_t i = 0; i < catalog->upload_count && fits; i++) {
        fits = map_put(&known->listed, &catalog->uploads[i].file, sizeof(struct file_id), i);
    }
    return fits;
}

static struct upload new_upload(const struct catalog *base, const struct known_files *known,
                                const struct queued_file *queued) {
    struct upload upload = {.file = queued->file, .epoch = base->epoch};
    size_t other = map_get(&known->listed, &queued->file, sizeof queued->file);
    upload.is_reached = !file_is_segment(queued->file) ||
                        map_get(&known->reached, &queued->file, sizeof queued->file) == 1;
    if (other != MAP_ABSENT) upload = base->uploads[other];
    upload.version_id = queued->version_id;
    return upload;
}

static bool needs_listing(const struct archive_view *view, const struct queued_file *queued) {
    return !queued->is_archived &&
           archive_view_find(view, queued->version_id, queued->file) == NULL;
}

cairn_status upload_list_add(struct catalog *next, const struct archive_view *view,
                             const struct buffer *queue, cairn_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < queue_count(queue); i++)
        count += needs_listing(view, &queue_files(queue)[i]);
    if (count == 0) return CAIRN_OK;
    struct known_files known = {0};
    struct upload *uploads =
        arena_extend(&next->arena, next->uploads, next->upload_count, count, sizeof *uploads);
    cairn_status status =
        uploads != NULL && find_known_files(view->tier, &known) ? CAIRN_OK : fail_memory(error);
    if (status == CAIRN_OK) next->uploads = uploads;
    for (size_t i = 0; i < queue_count(queue) && status == CAIRN_OK; i++) {
        const struct queued_file *queued = &queue_files(queue)[i];
        if (needs_listing(view, queued))
            uploads[next->upload_count++] = new_upload(tier_catalog(view->tier), &known, queued);
    }
    map_free(&known.reached);
    map_free(&known.listed);
    return status;
}

/* A version's uploads are listed together, so they lie next to each other. */
cairn_status upload_list_find_complete(const struct catalog *catalog, struct archive_view *view,
                                       const struct buffer *queue, struct buffer *ids,
                                       cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t first = 0, end = 0; first < catalog->upload_count && status == CAIRN_OK;
         first = end) {
        uint64_t id = catalog->uploads[first].version_id;
        bool is_complete = queue_has_version(queue, id);
        for (; end < catalog->upload_count && catalog->uploads[end].version_id == id; end++) {
            if (is_complete && status == CAIRN_OK)
                status =
                    archive_view_has_arrived(view, &catalog->uploads[end], &is_complete, error);
        }
        if (is_complete && status == CAIRN_OK) put_bytes(ids, &id, sizeof id);
    }
    return status == CAIRN_OK ? buffer_status(ids, error) : status;
}
