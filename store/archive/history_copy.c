#include "archive/history_copy.h"

#include "format/incoming_file.h"
#include "format/page_file.h"
#include "format/store_files.h"
#include "sites/required_files.h"

/* So that a long history that is new to the archive does not hold up the commits after it. */
enum { MOST_INDEX_FILES = 256 };

void history_copy_free(struct history_copy *history) {
    page_cache_free(&history->cache);
    map_free(&history->pages);
}

static bool is_lost(cairn_status status) {
    return status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND;
}

static cairn_status fetch_page(void *context, uint64_t id, uint64_t first, cairn_error *error) {
    struct history_copy *history = context;
    struct buffer bytes = {0};
    cairn_status status = page_file_read(history->home, id, NULL, &bytes, error);
    if (is_lost(status)) status = page_file_read(history->archive, id, NULL, &bytes, error);
    if (status == CAIRN_OK)
        status = page_cache_decode(&history->cache, id, first, bytes.data, bytes.size, error);
    buffer_free(&bytes);
    return is_lost(status) ? CAIRN_OK : status;
}

struct page_source history_copy_source(struct history_copy *history) {
    return (struct page_source){&history->cache, fetch_page, history};
}

typedef cairn_status list_function(const struct volume *volume, struct file_listing *listing,
                                   cairn_error *error);

static cairn_status index_listing(list_function *list, const struct volume *volume,
                                  struct map *files, cairn_error *error) {
    struct file_listing listing = {0};
    cairn_status status = list(volume, &listing, error);
    for (size_t i = 0; i < listing.count && status == CAIRN_OK; i++) {
        const struct listed_file *listed = &listing.files[i];
        if (!listed->is_draft && !map_put(files, &listed->file, sizeof listed->file, 0))
            status = fail_memory(error);
    }
    file_listing_free(&listing);
    return status;
}

static bool has_file(const struct map *files, struct file_id file) {
    return map_get(files, &file, sizeof file) != MAP_ABSENT;
}

cairn_status history_copy_indexes(const struct history_copy *history, const struct catalog *nodes,
                                  bool *is_done, cairn_error *error) {
    struct file_copy copy = {history->home, history->archive, .label.store = nodes->store};
    struct map here = {0};
    struct map there = {0};
    size_t copied = 0;
    cairn_status status = index_listing(files_list, copy.from, &here, error);
    if (status == CAIRN_OK) status = index_listing(files_list, copy.to, &there, error);
    for (size_t n = nodes->version_count * INDEX_FILES;
         n-- > 0 && status == CAIRN_OK && copied < MOST_INDEX_FILES;) {
        struct file_id file = copy.label.file =
            index_file(&nodes->versions[n / INDEX_FILES], n % INDEX_FILES);
        if (!has_file(&here, file) || has_file(&there, file)) continue;
        status = file_copy(&copy, error);
        copied += status == CAIRN_OK;
        if (is_lost(status)) status = CAIRN_OK;
        if (status == CAIRN_OK && !map_put(&there, &file, sizeof file, 0))
            status = fail_memory(error);
    }
    *is_done = copied < MOST_INDEX_FILES;
    map_free(&here);
    map_free(&there);
    return status;
}

/* Whoever waits for the archive goes on waiting while a long history is copied. */
static bool count_block(void *context, size_t bytes) {
    (void)bytes;
    struct mailbox *mailbox = context;
    mailbox_lock(mailbox);
    mailbox->activity++;
    bool is_wanted = !mailbox->is_closed;
    mailbox_unlock(mailbox);
    return is_wanted;
}

enum { IS_THERE = 0, IS_LOST = 1 };

/* An archive never deletes a page, so one listing serves for as long as the thread runs. */
static cairn_status copy_page(struct history_copy *history, struct hash store, uint64_t id,
                              cairn_error *error) {
    struct file_id file = page_file(id);
    cairn_status status = CAIRN_OK;
    if (history->pages.count == 0)
        status = index_listing(files_list_pages, history->archive, &history->pages, error);
    if (status != CAIRN_OK || has_file(&history->pages, file)) return status;
    struct file_copy copy = {history->home,
                             history->archive,
                             {store, file},
                             .advance = count_block,
                             .context = history->mailbox};
    status = file_copy(&copy, error);
    if (status != CAIRN_OK && !is_lost(status)) return status;
    bool fits =
        map_put(&history->pages, &file, sizeof file, status == CAIRN_OK ? IS_THERE : IS_LOST);
    return fits ? CAIRN_OK : fail_memory(error);
}

cairn_status history_copy_pages(struct history_copy *history, struct catalog *next,
                                cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < next->page_count && status == CAIRN_OK; i++)
        status = copy_page(history, next->store, next->pages[i].id, error);
    for (size_t i = 0; i < next->version_count && status == CAIRN_OK; i++) {
        struct version *version = &next->versions[i];
        struct file_id file = page_file(version->page);
        if (version->page != 0) status = copy_page(history, next->store, version->page, error);
        if (map_get(&history->pages, &file, sizeof file) == IS_LOST) version->page_digest = 0;
    }
    return status;
}
