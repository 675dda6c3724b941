#include "archive/news.h"

#include "archive/queue.h"
#include "history/catalog_encoding.h"

enum { HAS_NEW_CATALOG = 1, LACKS_CATALOG = 2, HAS_UNREADABLE = 4, IS_LATE = 8, HAS_FAILED = 16 };

/* What one rank has to tell. */
struct report {
    uint64_t flags; /* HAS_FAILED is shifted by the thread's number. */
    uint64_t activity;
    uint64_t incoming;
    struct buffer commits;    /* On the leader: the versions that are done, and the catalog. */
    struct buffer unreadable; /* Places in the queue. */
};

static void make_report(const struct archive *archive, struct report *report, struct news *news) {
    struct mailbox *mailbox = archive->mailbox;
    const struct buffer *queue = &mailbox->queue;
    pthread_mutex_lock(&mailbox->mutex);
    report->activity = mailbox->activity;
    report->incoming = mailbox->incoming_count;
    if (mailbox->written != mailbox->posted) report->flags |= LACKS_CATALOG;
    if (mailbox->incoming_count != archive->incoming) report->flags |= HAS_NEW_CATALOG;
    for (size_t i = 0; i < queue_count(queue); i++) {
        const struct queued_file *queued = &queue_files(queue)[i];
        if (queued->is_unreadable && queued->rank != RELAYED) put_u64(&report->unreadable, i);
        if (queued->is_archived && queued->file.kind == FILE_TABLE)
            put_u64(&report->commits, queued->version_id);
    }
    put_u64(&report->commits, 0);
    if (report->flags & HAS_NEW_CATALOG)
        put_bytes(&report->commits, mailbox->incoming.data, mailbox->incoming.size);
    if (report->unreadable.size > 0) report->flags |= HAS_UNREADABLE;
    for (int thread = 0; thread < ARCHIVE_THREADS; thread++) {
        news->failures[thread] = mailbox->threads[thread].failure;
        if (news->failures[thread].status != CAIRN_OK) report->flags |= HAS_FAILED << thread;
    }
    pthread_mutex_unlock(&mailbox->mutex);
}

static cairn_status relay_unreadable(struct archive *archive, const struct buffer *mine,
                                     cairn_error *error) {
    struct group *group = archive_group(archive);
    struct buffer *queue = &archive->mailbox->queue;
    struct gathered parts = {0};
    cairn_status status = group_gather(group, CAIRN_OK, mine, TO_ALL, &parts, error);
    mailbox_lock(archive->mailbox);
    for (int rank = 0; rank < group->size && status == CAIRN_OK; rank++) {
        while (reader_has_more(&parts.of[rank])) {
            uint64_t place = get_u64(&parts.of[rank]);
            if (place < queue_count(queue)) queue_files(queue)[place].rank = RELAYED;
        }
    }
    mailbox_unlock(archive->mailbox);
    gathered_free(&parts);
    return status;
}

void news_adopt_catalog(struct archive *archive, struct catalog *catalog) {
    if (catalog->generation >= archive->catalog.generation ||
        !lineage_includes(&archive->catalog, catalog)) {
        catalog_clear(&archive->catalog);
        archive->catalog = *catalog;
        *catalog = (struct catalog){0};
    }
    catalog_clear(catalog);
}

static cairn_status share_commits(struct archive *archive, struct report *report,
                                  cairn_error *error) {
    struct group *group = archive_group(archive);
    cairn_status status =
        group_broadcast(group, CAIRN_OK, archive->leader, &report->commits, error);
    if (status != CAIRN_OK) return status;
    struct reader reader = reader_of(report->commits.data, report->commits.size);
    struct reader done = reader;
    while (get_u64(&reader) != 0) continue;
    struct catalog catalog = {0};
    status = group_vote(
        group, catalog_decode(&catalog, CATALOG_FORMAT_2, reader.data, reader.left, error), error);
    if (status != CAIRN_OK) {
        catalog_clear(&catalog);
        return status;
    }
    for (uint64_t id = get_u64(&done); id != 0; id = get_u64(&done)) queue_remove(archive, id);
    news_adopt_catalog(archive, &catalog);
    archive->incoming = report->incoming;
    return CAIRN_OK;
}

cairn_status news_gather(struct archive *archive, bool is_late, struct news *news,
                         cairn_error *error) {
    struct group *group = archive_group(archive);
    struct report report = {.flags = is_late ? IS_LATE : 0};
    *news = (struct news){0};
    make_report(archive, &report, news);
    uint64_t answer[] = {htole64(report.flags), htole64(report.activity)};
    cairn_status status = report.unreadable.failed ? fail_memory(error) : CAIRN_OK;
    status = group_all_gather(group, status, answer, sizeof answer, error);
    uint64_t flags = 0;
    for (int rank = 0; rank < group->size && status == CAIRN_OK; rank++) {
        struct reader reader = group_answer(group, rank);
        flags |= get_u64(&reader);
        news->activity += get_u64(&reader);
    }
    news->has_catalog = !(flags & LACKS_CATALOG);
    news->is_late = flags & IS_LATE;
    /* Places in the queue hold only until versions leave it. */
    if (flags & HAS_UNREADABLE) status = relay_unreadable(archive, &report.unreadable, error);
    if (status == CAIRN_OK && (flags & HAS_NEW_CATALOG))
        status = share_commits(archive, &report, error);
    for (int thread = 0; thread < ARCHIVE_THREADS && status == CAIRN_OK; thread++) {
        cairn_error *failure = &news->failures[thread];
        if (flags & (HAS_FAILED << thread)) (void)group_vote(group, failure->status, failure);
    }
    buffer_free(&report.commits);
    buffer_free(&report.unreadable);
    if (!group_is_broken(group)) return status;
    *error = group->broken;
    return error_status(error);
}
