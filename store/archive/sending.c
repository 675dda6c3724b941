#include "archive/sending.h"

#include <math.h>

#include "archive/catalog_writer.h"
#include "archive/news.h"
#include "archive/queue.h"
#include "archive/reading.h"
#include "archive/relay.h"
#include "archive/uploader.h"
#include "base/numbers.h"

/* The lowest rank that sees the archive or, if it is new, rank 0. */
static int choose_leader(const struct archive *archive) {
    for (int rank = 0; archive->reaches != NULL && rank < archive_group(archive)->size; rank++) {
        if (archive->reaches[rank]) return rank;
    }
    return 0;
}

cairn_status sending_post(struct archive *archive, const struct catalog *catalog, uint64_t head,
                          bool is_claim, cairn_error *error) {
    struct mailbox *mailbox = archive->mailbox;
    if (archive->leader == NO_LEADER) archive->leader = choose_leader(archive);
    bool leads = mailbox->rank == archive->leader;
    struct catalog copy = {0};
    if (leads) catalog_copy(&copy, catalog);
    if (head != 0) copy.head = head;
    cairn_status status = group_vote(archive_group(archive),
                                     copy.arena.failed ? fail_memory(error) : CAIRN_OK, error);
    archive->is_pending |= status == CAIRN_OK;
    archive->has_failed = false;
    if (status == CAIRN_OK && leads) {
        mailbox_lock(mailbox);
        struct catalog superseded = mailbox->outgoing;
        mailbox->outgoing = copy;
        mailbox->is_claim |= is_claim;
        mailbox->posted++;
        mailbox_unlock(mailbox);
        mailbox_wake(mailbox, CATALOG_WRITER, &catalog_writer_type);
        copy = superseded;
    }
    catalog_clear(&copy);
    return status;
}

static bool is_due(const struct archive *archive, const struct version *version) {
    if (version->data[OTHER_TIER] != DATA_DUE || !version_is_whole(version) ||
        queue_gave_up(archive, version->id))
        return false;
    const struct version *known = catalog_find(&archive->catalog, version->id);
    return known == NULL || known->data[OWN_TIER] == DATA_NONE;
}

cairn_status sending_queue_due(struct archive *archive, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (archive->reaches == NULL && catalog_has_store(&archive->catalog)) {
        status = archive_read(archive, error);
        if (status == CAIRN_OK && archive->outage.status != CAIRN_OK) {
            *error = archive->outage;
            return error_status(error);
        }
    }
    const struct catalog *catalog = tier_catalog(archive->nodes);
    for (size_t i = 0; i < catalog->version_count && archive->reaches != NULL &&
                       !archive->is_copy && status == CAIRN_OK;
         i++) {
        const struct version *version = &catalog->versions[i];
        if (is_due(archive, version)) status = queue_add(archive, version, false, error);
        if (status != CAIRN_DAMAGED) continue;
        queue_give_up(archive, version, error);
        status = CAIRN_OK;
    }
    return status;
}

/* A wait asks about a new attempt, not about one that failed a while ago. */
static void retry_now(struct archive *archive) {
    struct mailbox *mailbox = archive->mailbox;
    bool uploads = false;
    for (size_t i = 0; i < queue_count(&mailbox->queue); i++)
        uploads |= queue_files(&mailbox->queue)[i].rank == mailbox->rank;
    mailbox_wake(mailbox, UPLOADER, uploads ? &uploader_type : NULL);
    if (mailbox->rank == archive->leader)
        mailbox_wake(mailbox, CATALOG_WRITER, &catalog_writer_type);
}

struct wait {
    struct archive *archive;
    enum goal goal;
    uint64_t version_id;
    struct news news;
    struct progress progress;
    uint64_t bytes_before;
};

static void report_progress(struct wait *wait) {
    struct mailbox *mailbox = wait->archive->mailbox;
    pthread_mutex_lock(&mailbox->mutex);
    uint64_t uploaded = mailbox->bytes_uploaded;
    pthread_mutex_unlock(&mailbox->mutex);
    uint64_t more =
        min_u64(uploaded - wait->bytes_before, wait->progress.total - wait->progress.done);
    wait->bytes_before = uploaded;
    if (more > 0) progress_add(&wait->progress, more);
}

static cairn_status look(struct wait *wait, bool is_late, bool *is_reached, cairn_error *error) {
    struct archive *archive = wait->archive;
    cairn_status status = news_gather(archive, is_late, &wait->news, error);
    bool is_waiting = false;
    if (status == CAIRN_OK && wait->goal != GOAL_CATALOG) {
        if (wait->news.has_catalog) status = sending_queue_due(archive, error);
        if (status == CAIRN_OK) status = relay_files(archive, &is_waiting, error);
        report_progress(wait);
    }
    const bool reached[] = {[GOAL_CATALOG] = wait->news.has_catalog,
                            [GOAL_RELAYED] = !is_waiting,
                            [GOAL_VERSION] = !queue_contains(archive, wait->version_id),
                            [GOAL_ALL] = wait->news.has_catalog && archive->reaches != NULL &&
                                         archive->mailbox->queue.size == 0};
    *is_reached = reached[wait->goal];
    int threads = wait->goal == GOAL_CATALOG || wait->goal == GOAL_RELAYED ? 1 : ARCHIVE_THREADS;
    for (int i = 0; i < threads && status == CAIRN_OK && !*is_reached; i++) {
        if (wait->news.failures[i].status != CAIRN_OK) *error = wait->news.failures[i];
        status = wait->news.failures[i].status;
    }
    return status;
}

cairn_status sending_wait(struct archive *archive, enum goal goal, uint64_t version_id,
                          enum patience patience, cairn_error *error) {
    static const double first_pause = 0.0005;
    static const double longest_pause = 0.05;
    struct mailbox *mailbox = archive->mailbox;
    struct wait wait = {archive, goal, version_id, .progress.handle = tier_handle(archive->nodes)};
    report_progress(&wait);
    for (size_t i = 0; i < queue_count(&mailbox->queue); i++) {
        if (queue_files(&mailbox->queue)[i].rank == mailbox->rank)
            wait.progress.total += queue_files(&mailbox->queue)[i].size;
    }
    retry_now(archive);
    double seconds = patience == WAIT_BRIEFLY ? handle_short_wait(wait.progress.handle)
                                              : archive_group(archive)->timeout / 4;
    double deadline = seconds_monotonic() + seconds;
    double pause = first_pause;
    for (uint64_t activity = 0;; activity = wait.news.activity) {
        bool is_reached = false;
        cairn_status status = look(&wait, seconds_monotonic() > deadline, &is_reached, error);
        archive_link(archive);
        if (status != CAIRN_OK || is_reached) return status;
        if (patience == WAIT_WHILE_PROGRESS && wait.news.activity != activity) {
            deadline = seconds_monotonic() + seconds;
        } else if (wait.news.is_late) {
            return fail(error, CAIRN_IO, "gave up waiting for the archive after %g s", seconds);
        }
        mailbox_sleep(mailbox, pause);
        pause = fmin(2 * pause, longest_pause);
    }
}
