#include "archive/archive.h"

#include "archive/news.h"
#include "archive/queue.h"
#include "archive/reading.h"
#include "archive/relay.h"
#include "archive/sending.h"
#include "archive/uploads.h"
#include "base/digest.h"
#include "base/numbers.h"
#include "history/partial.h"
#include "history/terms.h"
#include "sites/refresh.h"

static struct handle *handle_of(const struct archive *archive) {
    return tier_handle(archive->nodes);
}

static bool is_written(const struct archive *archive) {
    return archive != NULL && archive->is_written;
}

/* Local. */
static cairn_status open_archive(struct committer *nodes, const char *address, bool is_copy,
                                 struct archive **archive, cairn_error *error) {
    struct tier *tier = committer_tier(nodes);
    struct archive *made = *archive = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    *made = (struct archive){nodes, tier,
                             .is_written = is_copy || tier_options(tier)->archive_every > 0,
                             .is_copy = is_copy, .leader = is_copy ? 0 : NO_LEADER};
    cairn_status status = tier_new(tier_handle(tier), address, NULL, 0, &made->tier, error);
    if (status != CAIRN_OK) return status;
    archive_link(made);
    if (!made->is_written) return CAIRN_OK;
    const struct group *group = tier_group(tier);
    made->mailbox =
        mailbox_new(volume_address(tier_home(made->tier)), volume_address(tier_home(tier)),
                    group->rank, group->timeout, is_copy);
    return made->mailbox != NULL ? CAIRN_OK : fail_memory(error);
}

cairn_status archive_open(struct committer *nodes, const char *address, struct archive **archive,
                          cairn_error *error) {
    return open_archive(nodes, address, false, archive, error);
}

void archive_close(struct archive *archive) {
    if (archive == NULL) return;
    mailbox_close(archive->mailbox, handle_short_wait(handle_of(archive)));
    tier_free(archive->tier);
    catalog_clear(&archive->catalog);
    free(archive->reaches);
    free(archive);
}

cairn_status archive_refresh(struct archive *archive, struct tier *nodes, cairn_error *error) {
    if (archive == NULL) return tier_refresh(nodes, error);
    cairn_status status = archive_read(archive, error);
    archive_link(archive);
    if (status == CAIRN_OK) status = tier_refresh(nodes, error);
    if (status != CAIRN_OK || archive->is_readable) return status;

    bool has_had_one = tier_catalog(nodes)->has_archive || catalog_has_store(&archive->catalog);
    if (archive->outage.status == CAIRN_OK && has_had_one)
        (void)fail_missing_archive(volume_address(tier_home(archive->tier)), &archive->outage);
    if (archive->outage.status != CAIRN_OK && tier_catalog(nodes)->head != 0) {
        handle_warn(tier_handle(nodes),
                    "the archive cannot be read, so the history may be stale: %s",
                    archive->outage.message);
    }
    return CAIRN_OK;
}

struct tier *archive_tier(const struct archive *archive) {
    return archive != NULL && archive->is_readable ? archive->tier : NULL;
}

const cairn_error *archive_outage(const struct archive *archive) {
    return archive != NULL && archive->outage.status != CAIRN_OK ? &archive->outage : NULL;
}

/* The archive must not cost a job its save, so only a broken group is a failure. */
static cairn_status downgrade(struct archive *archive, cairn_status status, const char *consequence,
                              const cairn_error *error) {
    if (status == CAIRN_OK || group_is_broken(archive_group(archive))) return status;
    handle_warn(handle_of(archive), "cannot archive: %s%s", error->message, consequence);
    return CAIRN_OK;
}

/* Hand over the reason why a version was given up, once. */
static cairn_status take_loss(struct archive *archive, cairn_error *error) {
    cairn_status status = archive->loss.status;
    if (status != CAIRN_OK) *error = archive->loss;
    error_clear(&archive->loss);
    return status;
}

cairn_status archive_poll(struct archive *archive, cairn_error *error) {
    if (archive == NULL) return CAIRN_OK;
    struct news news = {0};
    cairn_status status =
        archive->is_pending ? news_gather(archive, false, &news, error) : CAIRN_OK;
    archive_link(archive);
    for (int thread = 0; thread < ARCHIVE_THREADS && status == CAIRN_OK; thread++) {
        (void)downgrade(archive, news.failures[thread].status, "; trying again in the background",
                        &news.failures[thread]);
    }
    return downgrade(archive, status == CAIRN_OK ? take_loss(archive, error) : status, "", error);
}

cairn_status archive_begin_claim(struct archive *archive, const struct catalog *next, uint64_t head,
                                 cairn_error *error) {
    return is_written(archive) ? sending_post(archive, next, head, true, error) : CAIRN_OK;
}

static cairn_status confirm(struct archive *archive, const struct catalog *catalog,
                            const char *consequence, cairn_error *error) {
    cairn_status status = sending_wait(archive, GOAL_CATALOG, 0, WAIT_BRIEFLY, error);
    if (status == CAIRN_CONFLICT) return status;
    if (status != CAIRN_OK) return downgrade(archive, status, consequence, error);
    if (catalog_follows(catalog, &archive->catalog)) return CAIRN_OK;
    const struct version *head = catalog_head(&archive->catalog);
    error_set(error, CAIRN_CONFLICT, "another writer has moved the archive's head");
    if (head != NULL) error_append(error, " to %s", version_text(head).text);
    error_append(error, " since this job last loaded or saved; load, and then go on");
    return CAIRN_CONFLICT;
}

cairn_status archive_end_claim(struct archive *archive, const struct catalog *next,
                               cairn_error *error) {
    if (!is_written(archive)) return CAIRN_OK;
    return confirm(archive, next, "; saving to the nodes alone until it is back", error);
}

/* Local. Returns whether the catalog writer may still be pruning. */
static bool set_rolling_back(struct mailbox *mailbox, bool is_rolling_back) {
    mailbox_lock(mailbox);
    mailbox->is_rolling_back = is_rolling_back;
    bool may_prune = mailbox->may_prune;
    mailbox_unlock(mailbox);
    return may_prune;
}

cairn_status archive_hold_retention(struct archive *archive, cairn_error *error) {
    if (!is_written(archive)) return CAIRN_OK;
    double deadline = seconds_monotonic() + handle_short_wait(handle_of(archive));
    cairn_status status = CAIRN_OK;
    while (status == CAIRN_OK && set_rolling_back(archive->mailbox, true)) {
        if (seconds_monotonic() > deadline)
            status = fail(error, CAIRN_IO, "a commit to the archive has stalled");
        mailbox_sleep(archive->mailbox, 0.005);
    }
    return downgrade(archive, group_vote(archive_group(archive), status, error),
                     "; it may yet prune the version that this job rolls back to", error);
}

void archive_release_retention(struct archive *archive) {
    if (is_written(archive)) (void)set_rolling_back(archive->mailbox, false);
}

/* Local. A job cannot resume from a partial version, so the last full one is archived with it. */
static const struct version *full_companion(const struct catalog *catalog,
                                            const struct version *version) {
    bool needs_one = version != NULL && version_is_partial(catalog, version);
    return needs_one ? catalog_full_before(catalog, version) : NULL;
}

/* Local. Whether the nodes have the version, and the archive has less of it. */
static bool lacks(const struct archive *archive, const struct version *version) {
    const struct version *known = catalog_find(&archive->catalog, version->id);
    if (!version_is_whole(version)) return false;
    return known == NULL || !version_is_whole(known) ||
           (known->thinned[OWN_TIER] && !version->thinned[OWN_TIER]);
}

/* Local. The full version that a job on empty nodes is to resume from, or NULL. */
static const struct version *full_for_empty_nodes(const struct catalog *catalog) {
    const struct version *version = catalog_head(catalog);
    while (version != NULL && version->data[OTHER_TIER] == DATA_NONE)
        version = catalog_parent(catalog, version);
    const struct version *full = full_companion(catalog, version);
    return full != NULL ? full : version;
}

/* Local. The number of the version that a tag has archived out of turn, or 0. Programs that tag
 * every version for their own bookkeeping put a slash in the name. */
static uint64_t archived_by(const struct tag *tag) {
    return strchr(tag->name, '/') == NULL ? tag->version : 0;
}

static cairn_status queue_again(struct archive *archive, const struct version *version,
                                cairn_error *error) {
    if (version == NULL || version->data[OTHER_TIER] <= DATA_DUE || version->dropped ||
        !lacks(archive, version) || queue_gave_up(archive, version->id))
        return CAIRN_OK;
    cairn_status status = queue_add(archive, version, false, error);
    if (status != CAIRN_DAMAGED) return status;
    queue_give_up(archive, version, error);
    return CAIRN_OK;
}

/* The archive may have pruned or thinned a version before it was tagged, or before the job went
 * back to it. */
static cairn_status queue_needed_again(struct archive *archive, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(archive->nodes);
    cairn_status status = CAIRN_OK;
    if (archive->reaches == NULL) return status;
    if (catalog_follows(catalog, &archive->catalog))
        status = queue_again(archive, full_for_empty_nodes(catalog), error);
    for (size_t i = 0; i < catalog->tag_count && status == CAIRN_OK; i++)
        status =
            queue_again(archive, catalog_version(catalog, archived_by(&catalog->tags[i])), error);
    return status;
}

cairn_status archive_confirm_head(struct archive *archive, cairn_error *error) {
    if (!is_written(archive)) return CAIRN_OK;
    const struct catalog *catalog = tier_catalog(archive->nodes);
    const struct version *head = catalog_head(catalog);
    cairn_status status =
        confirm(archive, catalog,
                "; until it is back, a job on other nodes would not see this rollback", error);
    if (status != CAIRN_OK || !catalog_follows(&archive->catalog, catalog)) return status;

    status = sending_queue_due(archive, error);
    const struct version *newest = catalog_newest_whole(&archive->catalog);
    if (status == CAIRN_OK && version_is_whole(head) &&
        (newest == NULL || newest->id != head->id) && archive->reaches != NULL) {
        status = queue_add(archive, head, true, error);
    }
    if (status == CAIRN_OK && newest == NULL)
        status = sending_wait(archive, GOAL_VERSION, head->id, WAIT_BRIEFLY, error);
    const struct version *full = catalog_full_here(catalog, head);
    if (status == CAIRN_OK && full != NULL &&
        catalog_full_here(&archive->catalog, catalog_head(&archive->catalog)) == NULL)
        status = sending_wait(archive, GOAL_VERSION, full->id, WAIT_BRIEFLY, error);
    return downgrade(archive, status,
                     "; a job on other nodes could not yet resume from this rollback", error);
}

/* Local. */
static void make_due(struct version *version) {
    if (version != NULL && version_is_whole(version) && version->data[OTHER_TIER] == DATA_NONE)
        version->data[OTHER_TIER] = DATA_DUE;
}

/* Local. */
static void make_due_with_companion(struct catalog *next, uint64_t number) {
    struct version *version = catalog_version(next, number);
    const struct version *full = full_companion(next, version);
    make_due(version);
    if (full != NULL) make_due(catalog_version(next, full->number));
}

void archive_amend(struct archive *archive, struct catalog *next, uint64_t due) {
    if (!is_written(archive)) return;
    next->has_archive |= catalog_has_store(&archive->catalog);
    make_due_with_companion(next, due);
    for (size_t i = 0; i < next->tag_count; i++)
        make_due_with_companion(next, archived_by(&next->tags[i]));
    for (size_t i = 0; i < MOST_GIVEN_UP && archive->given_up_count > 0; i++) {
        struct version *version = catalog_find(next, archive->given_up[i]);
        if (version != NULL && version->data[OTHER_TIER] == DATA_DUE)
            version->data[OTHER_TIER] = DATA_NONE;
    }
}

/* Local. What the nodes no longer have cannot be uploaded. */
static void drop_pruned(struct archive *archive) {
    const struct buffer *queue = &archive->mailbox->queue;
    for (size_t i = queue_count(queue); i-- > 0;) {
        if (i >= queue_count(queue) || queue_files(queue)[i].file.kind != FILE_TABLE) continue;
        uint64_t id = queue_files(queue)[i].version_id;
        const struct version *version = catalog_find(tier_catalog(archive->nodes), id);
        if (version == NULL || !version_is_whole(version) ||
            (version->thinned[OWN_TIER] && !queue_files(queue)[i].is_thinned))
            queue_remove(archive, id);
    }
}

cairn_status archive_send(struct archive *archive, cairn_error *error) {
    if (!is_written(archive)) return CAIRN_OK;
    drop_pruned(archive);
    cairn_status status = sending_post(archive, tier_catalog(archive->nodes), 0, false, error);
    if (status == CAIRN_OK) status = sending_queue_due(archive, error);
    if (status == CAIRN_OK) status = queue_needed_again(archive, error);
    return downgrade(archive, status, "", error);
}

bool archive_needs_relay(const struct archive *archive) {
    return archive != NULL && relay_is_needed(archive);
}

cairn_status archive_relay(struct archive *archive, cairn_error *error) {
    return downgrade(archive, sending_wait(archive, GOAL_RELAYED, 0, WAIT_BRIEFLY, error), "",
                     error);
}

static cairn_status conclude(struct archive *archive, cairn_status status, cairn_error *error) {
    if (status == CAIRN_OK) status = take_loss(archive, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot archive: ");
    return status;
}

static void warn_if_fenced(struct archive *archive) {
    const struct version *head = catalog_head(&archive->catalog);
    if (head == NULL || catalog_follows(tier_catalog(archive->nodes), &archive->catalog)) return;
    handle_warn(handle_of(archive),
                "another writer has moved the archive's head to %s, so this store's newer versions "
                "are only a branch there",
                version_text(head).text);
}

bool archive_is_pending(const struct archive *archive) {
    return archive != NULL && archive->is_pending;
}

bool archive_has_failed(const struct archive *archive) {
    return archive != NULL && archive->has_failed;
}

cairn_status archive_wait(struct archive *archive, cairn_error *error) {
    if (!archive_is_pending(archive)) return CAIRN_OK;
    cairn_status status =
        handle_agree_on_call(handle_of(archive), CAIRN_OK, digest_of("wait"), error);
    if (status == CAIRN_OK) status = sending_wait(archive, GOAL_ALL, 0, WAIT_WHILE_PROGRESS, error);
    archive->is_pending = archive->has_failed = status != CAIRN_OK;
    if (status == CAIRN_OK) warn_if_fenced(archive);
    return conclude(archive, status, error);
}

/* Make sure that the archive exists and has the nodes' catalog, and learn who reaches it. */
static cairn_status send_history(struct archive *archive, cairn_error *error) {
    cairn_status status = sending_post(archive, tier_catalog(archive->nodes), 0, false, error);
    if (status == CAIRN_OK && archive->reaches == NULL)
        status = sending_wait(archive, GOAL_ALL, 0, WAIT_WHILE_PROGRESS, error);
    return status;
}

/* Upload a version before all others, unless the archive has it, and wait for that. */
static cairn_status upload_now(struct archive *archive, const struct version *version,
                               cairn_error *error) {
    if (!lacks(archive, version)) return CAIRN_OK;
    cairn_status status = queue_add(archive, version, true, error);
    if (status != CAIRN_OK) return status;
    return sending_wait(archive, GOAL_VERSION, version->id, WAIT_WHILE_PROGRESS, error);
}

cairn_status archive_newest(struct archive *archive, cairn_error *error) {
    if (!is_written(archive))
        return fail(error, CAIRN_INVALID,
                    "cannot archive: the store was opened without `archive` and `archive_every`");
    const struct catalog *catalog = tier_catalog(archive->nodes);
    /* After a load that fell back, that is not the head. */
    const struct version *version =
        catalog_find(catalog, committer_parent_id(archive->committer, catalog));
    while (version != NULL && !version_has_data(catalog, version))
        version = catalog_parent(catalog, version);
    if (version == NULL) return CAIRN_OK;
    cairn_status status = send_history(archive, error);
    const struct version *full = full_companion(catalog, version);
    if (status == CAIRN_OK && full != NULL) status = upload_now(archive, full, error);
    if (status == CAIRN_OK) status = upload_now(archive, version, error);
    if (status == CAIRN_OK)
        status = sending_wait(archive, GOAL_CATALOG, 0, WAIT_WHILE_PROGRESS, error);
    if (status == CAIRN_OK) warn_if_fenced(archive);
    return conclude(archive, status, error);
}

/* Every rank tries the address that rank 0 has, and uploads for itself if the archive is there. */
static cairn_status open_copy(struct committer *nodes, const char *address,
                              struct archive **archive, cairn_error *error) {
    struct tier *tier = committer_tier(nodes);
    struct group *group = tier_group(tier);
    struct volume *volume = NULL;
    struct buffer text = {0};
    bool is_own = false;
    cairn_status status = group->rank == 0 ? volume_open(address, &volume, error) : CAIRN_OK;
    if (volume != NULL) {
        put_bytes(&text, volume_address(volume), strlen(volume_address(volume)) + 1);
        status = tier_has_volume(tier, volume, &is_own, error);
    }
    if (is_own)
        status = fail(error, CAIRN_INVALID, "%s is one of the store's own directories",
                      volume_address(volume));
    status = group_broadcast(group, status, 0, &text, error);
    if (status == CAIRN_OK)
        status = group_vote(
            group, open_archive(nodes, (const char *)text.data, true, archive, error), error);
    buffer_free(&text);
    volume_close(volume);
    return status;
}

bool archive_copy_takes(const struct catalog *catalog, const struct version *only,
                        const struct version *version) {
    if (only == NULL) return version_is_whole(version);
    return version == only || version == catalog_full_here(catalog, only);
}

cairn_status archive_copy(struct committer *nodes, const struct version *only, const char *address,
                          cairn_error *error) {
    const struct catalog *catalog = tier_catalog(committer_tier(nodes));
    struct archive *archive = NULL;
    cairn_status status = open_copy(nodes, address, &archive, error);
    if (status == CAIRN_OK) status = send_history(archive, error);
    for (size_t i = catalog->version_count; i > 0 && status == CAIRN_OK; i--) {
        const struct version *version = &catalog->versions[i - 1];
        if (!archive_copy_takes(catalog, only, version)) continue;
        status = queue_add(archive, version, false, error);
        if (status == CAIRN_DAMAGED) error_prefix(error, "%s: ", version_text(version).text);
    }
    if (status == CAIRN_OK) status = sending_wait(archive, GOAL_ALL, 0, WAIT_WHILE_PROGRESS, error);
    if (status == CAIRN_OK) status = take_loss(archive, error);
    if (status == CAIRN_OK) warn_if_fenced(archive);
    archive_close(archive);
    return status;
}
