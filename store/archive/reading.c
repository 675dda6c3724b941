#include "archive/reading.h"

#include "archive/news.h"
#include "archive/uploads.h"
#include "sites/refresh.h"

static const char *address_of(const struct archive *archive) {
    return volume_address(tier_home(archive->tier));
}

/* A job that only reads its archive is not fenced by it, once it has saved. */
void archive_link(struct archive *archive) {
    struct archive_link link = {
        address_of(archive), catalog_has_store(&archive->catalog) ? &archive->catalog : NULL,
        .is_obeyed = archive->is_written || !committer_has_term(archive->committer),
        .is_written = archive->is_written, .tier = archive->is_readable ? archive->tier : NULL};
    if (!archive->is_copy) tier_link_archive(archive->nodes, &link);
}

static bool sees_archive(const struct tier *tier) {
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        if (tier_volume(tier, i) != NULL && tier_site(tier, i)->has_catalog) return true;
    }
    return false;
}

static cairn_status take_catalog(struct archive *archive, cairn_error *error) {
    struct group *group = archive_group(archive);
    struct catalog copy = {0};
    catalog_copy(&copy, tier_catalog(archive->tier));
    bool *reaches = calloc((size_t)group->size, sizeof *reaches);
    uint8_t sees = sees_archive(archive->tier);
    cairn_status status = reaches != NULL && !copy.arena.failed ? CAIRN_OK : fail_memory(error);
    status = keep_failure(status, group_all_gather(group, status, &sees, sizeof sees, error));
    if (status == CAIRN_OK) {
        for (int rank = 0; rank < group->size; rank++)
            reaches[rank] = group_answer(group, rank).data[0] != 0;
        news_adopt_catalog(archive, &copy);
    }
    free(status == CAIRN_OK ? archive->reaches : reaches);
    if (status == CAIRN_OK) archive->reaches = reaches;
    catalog_clear(&copy);
    return status;
}

cairn_status archive_read(struct archive *archive, cairn_error *error) {
    cairn_status status = tier_refresh(archive->tier, error);
    error_clear(&archive->outage);
    archive->is_readable = status == CAIRN_OK && tier_catalog(archive->tier)->generation > 0;
    if (archive->is_readable) return take_catalog(archive, error);
    if (status == CAIRN_NO_MEMORY || group_is_broken(archive_group(archive))) return status;
    if (status != CAIRN_OK) archive->outage = *error;
    return CAIRN_OK;
}
