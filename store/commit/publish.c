#include "commit/publish.h"

#include "base/numbers.h"
#include "format/skeleton.h"
#include "sites/refresh.h"

/* Room for both files of a somewhat longer catalog, with LMDB's pages around it. */
static uint64_t reserve_for(size_t size) {
    uint64_t page = SKELETON_PAGE;
    return TWINS * round_up(size + size / 8 + 6 * page, 8 * page);
}

void publish_renew_reserves(const struct tier *tier, size_t size) {
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site)) volume_reserve(site->volume, reserve_for(size));
    }
}

/* What a leader has written for one of its sites, and not yet published. */
struct drafts {
    struct volume_file *catalogs[TWINS];
    struct volume_file *markers[TWINS]; /* NULL where the site has its marker. */
};

static void close_drafts(struct drafts *drafts) {
    for (size_t twin = 0; twin < TWINS; twin++) {
        volume_close_file(drafts->catalogs[twin]);
        volume_close_file(drafts->markers[twin]);
    }
}

/* Write whichever drafts are still lacking, of the markers and of the first `twins` catalogs. */
static cairn_status write_drafts(const struct site *site, const struct catalog *catalog,
                                 const struct buffer *encoding, uint32_t twins,
                                 struct drafts *drafts, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        if (twin < twins && drafts->catalogs[twin] == NULL) {
            status = catalog_file_draft(site->volume, site->id, catalog, encoding, twin,
                                        &drafts->catalogs[twin], error);
        }
        bool lacks_marker =
            site->slots[FORMAT_1_A + twin].state != SLOT_MARKER && drafts->markers[twin] == NULL;
        if (status == CAIRN_OK && lacks_marker)
            status = marker_draft(site->volume, twin, &drafts->markers[twin], error);
    }
    return status;
}

static cairn_status publish_markers(struct volume *volume, const struct drafts *drafts,
                                    bool must_sync, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        must_sync |= drafts->markers[twin] != NULL;
        if (drafts->markers[twin] != NULL)
            status = volume_publish(drafts->markers[twin], PUBLISH_REPLACE, error);
    }
    return status == CAIRN_OK && must_sync ? volume_sync(volume, "", error) : status;
}

/* A directory gets a catalog before any data, so that data without one always means damage. It
 * gets file a alone, since file b would confirm a catalog that may be unconfirmed. */
cairn_status publish_first_catalog(const struct tier *tier, const struct site *site,
                                   cairn_error *error) {
    struct buffer encoding = {0};
    struct drafts drafts = {0};
    catalog_encode(&encoding, tier_base(tier));
    cairn_status status = volume_create(site->volume, true, error);
    if (status == CAIRN_OK)
        status = write_drafts(site, tier_base(tier), &encoding, 1, &drafts, error);
    /* The sync also makes the name of the catalogs' folder durable. */
    if (status == CAIRN_OK) status = publish_markers(site->volume, &drafts, true, error);
    if (status == CAIRN_OK)
        status = volume_publish(drafts.catalogs[TWIN_A], PUBLISH_REPLACE, error);
    if (status == CAIRN_OK) status = volume_sync(site->volume, CATALOG_FOLDER, error);
    /* Before the copies that the directory is about to get can fill it. */
    if (status == CAIRN_OK) volume_reserve(site->volume, reserve_for(encoding.size));
    close_drafts(&drafts);
    buffer_free(&encoding);
    return status;
}

struct publication {
    struct tier *tier;
    const struct catalog *next;
    struct publish_request request;
    struct publish_result *result;
    struct drafts *drafts; /* By site. */
    uint64_t refused;      /* Sites where file a was already there. */
    uint64_t overtaken;    /* Sites that have a higher generation too. */
};

/* Everything is written before anything is published, so that a full disk fails the commit while
 * nothing of it can be seen. The sync makes the names of the new data durable. */
static cairn_status prepare(struct publication *publication, const struct buffer *encoding,
                            cairn_error *error) {
    const struct tier *tier = publication->tier;
    publication->drafts = calloc(tier_site_count(tier), sizeof *publication->drafts);
    cairn_status status = publication->drafts != NULL ? CAIRN_OK : fail_memory(error);
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        const struct site *site = tier_site(tier, i);
        if (!tier_leads(tier, site)) continue;
        status =
            write_drafts(site, publication->next, encoding, TWINS, &publication->drafts[i], error);
        if (status == CAIRN_NO_SPACE && publication->request.may_use_reserve) {
            volume_reserve(site->volume, 0);
            status = write_drafts(site, publication->next, encoding, TWINS, &publication->drafts[i],
                                  error);
        }
        if (status == CAIRN_OK) status = volume_sync(site->volume, "", error);
    }
    return keep_failure(status, group_vote(tier_group(tier), status, error));
}

/* How a draft that has been removed fails to be published, depending on the kind of volume. */
static bool may_have_lost_draft(cairn_status status) {
    return status == CAIRN_BUSY || status == CAIRN_IO;
}

/* Local. A winner removes the drafts of its generation, so a loser may find its own gone. */
static cairn_status create_a(struct volume *volume, struct volume_file *draft, uint64_t generation,
                             cairn_error *error) {
    cairn_status status = volume_publish(draft, PUBLISH_IF_ABSENT, error);
    uint64_t following = 0;
    cairn_error ignored;
    if (may_have_lost_draft(status))
        (void)catalog_files_next_generation(volume, &following, &ignored);
    return following > generation ? CAIRN_CONFLICT : status;
}

/* Old generations are deleted, so a slow writer can create a name again. It then finds a higher
 * generation beside it, which is why each site is listed after its file is created. */
static cairn_status publish_a(struct publication *publication, cairn_error *error) {
    const struct tier *tier = publication->tier;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        struct volume_file *draft = publication->drafts[i].catalogs[TWIN_A];
        if (draft == NULL) continue;
        status = create_a(tier_volume(tier, i), draft, publication->next->generation, error);
        publication->refused += status == CAIRN_CONFLICT;
        if (status == CAIRN_OK || status == CAIRN_CONFLICT)
            status = volume_sync(tier_volume(tier, i), CATALOG_FOLDER, error);
        uint64_t following = 0;
        if (status == CAIRN_OK)
            status = catalog_files_next_generation(tier_volume(tier, i), &following, error);
        publication->overtaken += following != publication->next->generation + 1;
    }
    status = group_sum(tier_group(tier), status, &publication->refused, error);
    return status == CAIRN_OK ? group_sum(tier_group(tier), status, &publication->overtaken, error)
                              : status;
}

/* In a directory of format 1 the markers replace the old catalogs. That is safe now, since every
 * directory has file a, and it must be done before the commit counts. */
static cairn_status publish_b(const struct publication *publication, cairn_error *error) {
    const struct tier *tier = publication->tier;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        const struct drafts *drafts = &publication->drafts[i];
        if (drafts->catalogs[TWIN_B] == NULL) continue;
        status = publish_markers(tier_volume(tier, i), drafts, false, error);
        if (status == CAIRN_OK)
            status = volume_publish(drafts->catalogs[TWIN_B], PUBLISH_REPLACE, error);
        if (status == CAIRN_OK) status = volume_sync(tier_volume(tier, i), CATALOG_FOLDER, error);
    }
    return group_vote(tier_group(tier), status, error);
}

enum verdict { UNDECIDED, SUCCEEDED, FAILED, MAY_CONFIRM };

/* Local, after the catalogs were read again. A refused file proves nothing: the reply to an earlier
 * attempt may have been lost, and another writer may have built on a catalog that was unconfirmed.
 */
static enum verdict judge(const struct publication *publication) {
    const struct catalog *next = publication->next;
    size_t count = 0;
    const struct candidate *candidates = tier_candidates(publication->tier, &count);
    const struct catalog *confirmed = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct catalog *catalog = &candidates[i].catalog;
        if (candidates[i].confirmed &&
            (confirmed == NULL || catalog->generation > confirmed->generation))
            confirmed = catalog;
    }
    if (confirmed != NULL && confirmed->generation >= next->generation) {
        if (lineage_includes(confirmed, next)) return SUCCEEDED;
        return lineage_may_have_forgotten(confirmed, next) ? UNDECIDED : FAILED;
    }
    bool is_everywhere = true;
    for (size_t i = 0; i < tier_site_count(publication->tier) && publication->refused > 0; i++) {
        is_everywhere &= tier_site(publication->tier, i)->slots[NEWEST_A].commit ==
                         commit_id(next->run, next->generation);
    }
    const struct catalog *newest = tier_base(publication->tier);
    return is_everywhere && newest != NULL && lineage_includes(newest, next) ? MAY_CONFIRM
                                                                             : UNDECIDED;
}

cairn_status publish_is_overtaken(struct tier *tier, uint64_t generation, bool *is_overtaken,
                                  cairn_error *error) {
    uint64_t count = 0;
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        uint64_t following = 0;
        cairn_error ignored;
        if (tier_leads(tier, tier_site(tier, i)))
            (void)catalog_files_next_generation(tier_volume(tier, i), &following, &ignored);
        count += following > generation;
    }
    cairn_error failure;
    cairn_status status = group_sum(tier_group(tier), CAIRN_OK, &count, &failure);
    if (status != CAIRN_OK) *error = failure;
    *is_overtaken = status == CAIRN_OK && count > 0;
    return status;
}

/* Sets `is_contested` if that failed because a later commit has removed the drafts. */
static cairn_status confirm(const struct publication *publication, bool *is_contested,
                            cairn_error *error) {
    cairn_status status = publish_b(publication, error);
    *is_contested = false;
    if (!may_have_lost_draft(status)) return status;
    uint64_t successor = publication->next->generation + 1;
    cairn_status looked = publish_is_overtaken(publication->tier, successor, is_contested, error);
    return *is_contested ? CAIRN_OK : keep_failure(status, looked);
}

/* Another writer is at work, so locks have not kept it out. Look until the outcome is known. */
static cairn_status settle_race(const struct publication *publication, cairn_error *error) {
    struct group *group = tier_group(publication->tier);
    double deadline = seconds_monotonic() + publication->request.patience;
    for (uint64_t late = 0; late == 0; sleep_seconds(0.02)) {
        cairn_status status = tier_reread(publication->tier, error);
        if (status != CAIRN_OK) return status;
        enum verdict verdict = judge(publication);
        if (verdict == SUCCEEDED) return CAIRN_OK;
        if (verdict == MAY_CONFIRM) {
            bool is_contested = false;
            status = confirm(publication, &is_contested, error);
            if (!is_contested) return status;
        }
        if (verdict == FAILED) {
            publication->result->may_be_published = false;
            publication->result->met_race = true;
            return fail(error, CAIRN_CONFLICT,
                        "another writer committed first; load, and then go on");
        }
        late = seconds_monotonic() > deadline;
        status = group_sum(group, CAIRN_OK, &late, error);
        if (status != CAIRN_OK) return status;
    }
    publication->result->met_race = true;
    return fail(error, CAIRN_BUSY,
                "another writer is committing at the same time, and this change may yet appear");
}

cairn_status publish_catalog(struct tier *tier, const struct catalog *next,
                             struct publish_request request, struct publish_result *result,
                             cairn_error *error) {
    struct publication publication = {tier, next, request, .result = result};
    struct buffer encoding = {0};
    catalog_encode(&encoding, next);
    *result = (struct publish_result){.size = encoding.size};
    cairn_status status = prepare(&publication, &encoding, error);
    buffer_free(&encoding);
    /* A vote that timed out here may have passed elsewhere. */
    result->may_be_published = status == CAIRN_OK || group_is_broken(tier_group(tier));
    if (status == CAIRN_OK) status = publish_a(&publication, error);
    bool is_contested = publication.refused > 0 || publication.overtaken > 0;
    if (status == CAIRN_OK && !is_contested) status = confirm(&publication, &is_contested, error);
    if (status == CAIRN_OK && is_contested) status = settle_race(&publication, error);
    for (size_t i = 0; publication.drafts != NULL && i < tier_site_count(tier); i++) {
        close_drafts(&publication.drafts[i]);
        const struct site *site = tier_site(tier, i);
        if (status == CAIRN_OK && tier_leads(tier, site))
            catalog_files_remove_before(site->volume, next->generation);
    }
    free(publication.drafts);
    return status;
}
