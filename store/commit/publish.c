/* Publishing a catalog twice. Either file serves, and a file b anywhere proves that every directory
 * had the catalog, which is what makes it safe to delete what that does not reach. */
#include <unistd.h>

#include "base/numbers.h"
#include "format/sealed_reader.h"
#include "commit/change.h"

static cairn_status stage_twins(const struct catalog *next, const struct site *site,
                                const struct buffer *bytes, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        status = document_stage(site->path, catalog_label(next, site, twin), bytes, error);
    }
    return status;
}

/* Both files are written before either is renamed anywhere, so that a full disk fails the change
 * while nothing of it can be seen. The sync makes the names of the new data durable. */
static cairn_status stage(const cairn_store *store, const struct change *change,
                          const struct buffer *bytes, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < store->survey.count && status == CAIRN_OK; i++) {
        const struct site *site = &store->survey.sites[i];
        if (!site_is_mine(store, site)) continue;
        status = stage_twins(&change->next, site, bytes, error);
        if (status == CAIRN_NO_SPACE && change->kind != CHANGE_SAVE &&
            change->kind != CHANGE_ARCHIVE) {
            reserve_release(site->path);
            status = stage_twins(&change->next, site, bytes, error);
        }
        if (status == CAIRN_OK) status = directory_sync(site->path, error);
    }
    return status;
}

static cairn_status publish(const cairn_store *store, uint32_t twin, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < store->survey.count && status == CAIRN_OK; i++) {
        const struct site *site = &store->survey.sites[i];
        if (!site_is_mine(store, site)) continue;
        status = file_install(site->path, (struct file_id){0, twin, FILE_CATALOG}, error);
        if (status == CAIRN_OK) status = directory_sync(site->path, error);
    }
    return group_vote(store->group, status, error);
}

uint64_t reserve_for(size_t catalog_bytes) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    return TWINS * round_up(catalog_bytes + catalog_bytes / 8 + 6 * page, 8 * page);
}

static void take_effect(cairn_store *store, struct change *change, size_t catalog_bytes) {
    catalog_clear(&store->catalog);
    store->catalog = change->next;
    change->next = (struct catalog){0};
    store->options.rules = NULL;
    store->options.retention = NULL;
    for (size_t i = 0; i < store->survey.count; i++) {
        struct site *site = &store->survey.sites[i];
        site->is_current = true;
        for (size_t twin = 0; twin < TWINS; twin++) {
            site->catalogs[twin] = store->catalog.id;
            site->damaged[twin] = false;
        }
        if (!site_is_mine(store, site)) continue;
        if (change->kind != CHANGE_REPAIR) collect_garbage(&store->catalog, site->path);
        reserve_keep(site->path, reserve_for(catalog_bytes));
    }
}

cairn_status publish_next(cairn_store *store, struct change *change, cairn_error *error) {
    struct buffer bytes = {0};
    catalog_encode(&bytes, &change->next);
    cairn_status status = group_vote(store->group, stage(store, change, &bytes, error), error);
    /* A vote that timed out here may have passed elsewhere. */
    change->may_be_published = status == CAIRN_OK || group_is_broken(store->group);
    if (status == CAIRN_OK) {
        store->position.doubtful_move = change->next.head_move;
        status = publish(store, TWIN_A, error);
    }
    if (status == CAIRN_OK) status = publish(store, TWIN_B, error);
    if (status == CAIRN_OK) take_effect(store, change, bytes.size);
    buffer_free(&bytes);
    return status;
}
