#include "commit/publish.h"

#include <unistd.h>

#include "base/numbers.h"
#include "format/document.h"

static struct file_label catalog_label(const struct catalog *catalog, const struct site *site,
                                       uint32_t twin) {
    return (struct file_label){catalog->store, {site->id, twin, FILE_CATALOG}};
}

static uint64_t reserve_for(size_t catalog_bytes) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    return TWINS * round_up(catalog_bytes + catalog_bytes / 8 + 6 * page, 8 * page);
}

void publish_renew_reserves(const struct tier *tier, size_t catalog_bytes) {
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site)) volume_reserve(site->volume, reserve_for(catalog_bytes));
    }
}

/* A directory gets a catalog before any data, so that data without one always means damage. It
 * gets file a alone, since file b would confirm a catalog that may be unconfirmed. */
cairn_status publish_first_catalog(const struct tier *tier, const struct site *site,
                                   cairn_error *error) {
    struct buffer bytes = {0};
    catalog_encode(&bytes, tier_catalog(tier));
    struct file_label label = catalog_label(tier_catalog(tier), site, TWIN_A);
    cairn_status status = volume_create(site->volume, true, error);
    if (status == CAIRN_OK) status = document_write(site->volume, label, &bytes, error);
    if (status == CAIRN_OK) status = volume_sync(site->volume, "", error);
    /* Before the copies that the directory is about to get can fill it. */
    if (status == CAIRN_OK) volume_reserve(site->volume, reserve_for(bytes.size));
    buffer_free(&bytes);
    return status;
}

struct drafts {
    struct volume_file *twins[TWINS];
};

static cairn_status draft_twins(const struct catalog *next, const struct site *site,
                                const struct buffer *bytes, struct drafts *drafts,
                                cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        if (drafts->twins[twin] != NULL) continue;
        status = document_draft(site->volume, catalog_label(next, site, twin), bytes,
                                &drafts->twins[twin], error);
    }
    return status;
}

static cairn_status publish_twin(const struct tier *tier, const struct drafts *drafts,
                                 uint32_t twin, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        if (drafts[i].twins[twin] == NULL) continue;
        status = volume_publish(drafts[i].twins[twin], PUBLISH_REPLACE, error);
        if (status == CAIRN_OK) status = volume_sync(tier_volume(tier, i), "", error);
    }
    return group_vote(tier_group(tier), status, error);
}

/* Both files are written before either is published anywhere, so that a full disk fails the change
 * while nothing of it can be seen. The first sync makes the names of the new data durable. */
cairn_status publish_catalog(struct tier *tier, const struct catalog *next, bool may_use_reserve,
                             bool *may_be_published, size_t *size, cairn_error *error) {
    struct buffer bytes = {0};
    catalog_encode(&bytes, next);
    struct drafts *drafts = calloc(tier_site_count(tier), sizeof *drafts);
    cairn_status status = drafts != NULL ? CAIRN_OK : fail_memory(error);
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        const struct site *site = tier_site(tier, i);
        if (!tier_leads(tier, site)) continue;
        status = draft_twins(next, site, &bytes, &drafts[i], error);
        if (status == CAIRN_NO_SPACE && may_use_reserve) {
            volume_reserve(site->volume, 0);
            status = draft_twins(next, site, &bytes, &drafts[i], error);
        }
        if (status == CAIRN_OK) status = volume_sync(site->volume, "", error);
    }
    status = group_vote(tier_group(tier), status, error);
    /* A vote that timed out here may have passed elsewhere. */
    *may_be_published = status == CAIRN_OK || group_is_broken(tier_group(tier));
    if (status == CAIRN_OK) status = publish_twin(tier, drafts, TWIN_A, error);
    if (status == CAIRN_OK) status = publish_twin(tier, drafts, TWIN_B, error);
    for (size_t i = 0; drafts != NULL && i < tier_site_count(tier); i++) {
        for (size_t twin = 0; twin < TWINS; twin++) volume_close_file(drafts[i].twins[twin]);
    }
    free(drafts);
    *size = bytes.size;
    buffer_free(&bytes);
    return status;
}
