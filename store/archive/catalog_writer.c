#include "archive/catalog_writer.h"

#include "archive/history_copy.h"
#include "archive/upload_list.h"
#include "commit/change.h"
#include "history/merge.h"
#include "history/retention.h"
#include "history/terms.h"

struct catalog_writer {
    struct mailbox *mailbox;
    struct archive_view view;
    struct committer *committer;
    struct volume *home;
    struct history_copy history;
    bool has_seen_archive;

    /* Taken from the mailbox. */
    struct catalog nodes;
    bool is_claim;
    uint64_t posted;
    struct buffer queue;
    bool may_prune;

    uint64_t written;       /* The last of those posted that the archive has. */
    struct buffer listed;   /* The queue as of its last commit. */
    struct buffer complete; /* The ids of the versions that the commit under way makes whole. */
};

static cairn_status writer_begin(struct mailbox *mailbox, void **state, cairn_error *error) {
    struct catalog_writer *writer = *state = calloc(1, sizeof *writer);
    if (writer == NULL) return fail_memory(error);
    writer->mailbox = mailbox;
    cairn_status status =
        archive_view_open(&writer->view, mailbox->address, mailbox->timeout, error);
    if (status == CAIRN_OK) status = volume_open(mailbox->home, &writer->home, error);
    if (status != CAIRN_OK) return status;
    writer->history =
        (struct history_copy){mailbox, writer->home, .archive = tier_home(writer->view.tier)};
    writer->committer = committer_new(writer->view.tier);
    return writer->committer != NULL ? CAIRN_OK : fail_memory(error);
}

static void writer_free(void *state) {
    struct catalog_writer *writer = state;
    if (writer == NULL) return;
    buffer_free(&writer->complete);
    buffer_free(&writer->listed);
    buffer_free(&writer->queue);
    catalog_clear(&writer->nodes);
    history_copy_free(&writer->history);
    volume_close(writer->home);
    committer_free(writer->committer);
    archive_view_close(&writer->view);
    free(writer);
}

/* The queue is copied first: a version is queued after a catalog that has it was posted. */
static cairn_status take_mail(struct catalog_writer *writer, cairn_error *error) {
    struct mailbox *mailbox = writer->mailbox;
    cairn_status status = mailbox_copy_queue(mailbox, &writer->queue, error);
    mailbox_lock(mailbox);
    if (mailbox->posted != writer->posted) {
        catalog_clear(&writer->nodes);
        writer->nodes = mailbox->outgoing;
        writer->posted = mailbox->posted;
        writer->is_claim |= mailbox->is_claim;
        mailbox->outgoing = (struct catalog){0};
        mailbox->is_claim = false;
    }
    writer->may_prune = mailbox->may_prune = !mailbox->is_rolling_back;

    mailbox_unlock(mailbox);
    return status;
}

/* An archive that is missing may be a file system that is not mounted, where nothing may be made.
 */
static cairn_status check_archive(struct catalog_writer *writer, cairn_error *error) {
    const struct catalog *archive = tier_catalog(writer->view.tier);
    const char *address = writer->mailbox->address;
    writer->has_seen_archive |= archive->generation > 0;
    if (archive->generation == 0) {
        bool has_had_one =
            writer->has_seen_archive || (writer->nodes.has_archive && !writer->mailbox->is_copy);
        return has_had_one ? fail_missing_archive(address, error) : CAIRN_OK;
    }
    if (!hash_equal(archive->store, writer->nodes.store)) {
        /* Of two jobs that both begin a new run, the second must not go on as a store of its own.
         */
        return fail(error, writer->is_claim ? CAIRN_CONFLICT : CAIRN_NOT_A_STORE,
                    "%s holds another store", address);
    }
    if (!lineage_is_shared(archive, &writer->nodes)) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "%s is one of the store's own directories", address);
}

static cairn_status merge_nodes(struct catalog_writer *writer, struct catalog *next,
                                cairn_error *error) {
    const struct catalog *own = next;
    struct catalog merged = {0};
    const struct catalog *winner = catalog_follows(&writer->nodes, next) ? &writer->nodes : next;
    struct page_source pages = history_copy_source(&writer->history);
    struct merge merge = {
        &own, 1, &writer->nodes, winner, .for_archive = true, .pages = pages.cache};
    cairn_status status = merge_fetch_pages(&merge, &pages, error);
    if (status == CAIRN_OK) {
        catalog_merge(&merged, &merge);
        catalog_clear(next);
        *next = merged;
    }
    page_cache_free(&writer->history.cache);
    return next->arena.failed ? fail_memory(error) : status;
}

/* A job that claims the archive takes over the uploads that it can finish, and ends the rest. */
static bool is_abandoned(const struct catalog_writer *writer, uint64_t version_id) {
    if (queue_has_version(&writer->queue, version_id)) return false;
    if (queue_has_version(&writer->listed, version_id)) return true;
    const struct version *version = catalog_find(&writer->nodes, version_id);
    return writer->is_claim &&
           (version == NULL || !version_is_whole(version) || version->data[OTHER_TIER] != DATA_DUE);
}

/* A thinned copy takes nothing from a full one that is there already. */
static void note_arrival(struct version *version, const struct queued_file *queued) {
    bool was_full = version_is_whole(version) && !version->thinned[OWN_TIER];
    version->thinned[OWN_TIER] = queued->is_thinned && !was_full;
    version->data[OWN_TIER] = DATA_WHOLE;
}

static cairn_status update_uploads(struct catalog_writer *writer, struct catalog *next,
                                   cairn_error *error) {
    for (size_t i = 0; i < next->upload_count;) {
        uint64_t id = next->uploads[i].version_id;
        if (is_abandoned(writer, id)) upload_list_cancel(next, id);
        while (i < next->upload_count && next->uploads[i].version_id == id) i++;
    }
    buffer_free(&writer->complete);
    cairn_status status = upload_list_add(next, &writer->view, &writer->queue, error);
    if (status == CAIRN_OK)
        status = upload_list_find_complete(next, &writer->view, &writer->queue, &writer->complete,
                                           error);
    for (size_t i = 0; status == CAIRN_OK && i < buffer_count(&writer->complete, uint64_t); i++) {
        uint64_t id = buffer_items(&writer->complete, uint64_t)[i];
        struct version *version = catalog_find(next, id);
        if (version != NULL) note_arrival(version, queue_find(&writer->queue, id));
        upload_list_cancel(next, id);
    }
    /* Like the nodes' policy, the archive's is applied when a version arrives. */
    bool prunes = writer->complete.size > 0 && writer->may_prune && !writer->mailbox->is_copy;
    if (status != CAIRN_OK || !prunes) return status;
    return retention_apply(&next->retention[OWN_TIER], next, error);
}

static cairn_status commit(struct catalog_writer *writer, bool *has_all_indexes,
                           cairn_error *error) {
    struct change change = {.kind = CHANGE_ARCHIVE};
    if (!writer->has_seen_archive) change.store = writer->nodes.store;
    cairn_status status = change_begin(writer->committer, &change, error);
    if (status == CAIRN_OK) status = archive_view_reindex(&writer->view, error);
    if (status == CAIRN_OK) status = check_archive(writer, error);
    if (status == CAIRN_OK) {
        change_announce(&change);
        status = merge_nodes(writer, &change.next, error);
    }
    if (status == CAIRN_OK) status = history_copy_pages(&writer->history, &change.next, error);
    /* A job waits for its claim, so the indexes follow with the catalog of its save. */
    *has_all_indexes = writer->written == writer->posted;
    if (status == CAIRN_OK && !*has_all_indexes && !writer->is_claim)
        status = history_copy_indexes(&writer->history, &writer->nodes, has_all_indexes, error);
    if (status == CAIRN_OK) status = update_uploads(writer, &change.next, error);
    if (status == CAIRN_OK) status = change_commit(&change, status, error);
    change_end(&change);
    writer->view.generation = 0;
    return status;
}

static cairn_status report(struct catalog_writer *writer, cairn_error *error) {
    struct mailbox *mailbox = writer->mailbox;
    struct buffer encoded = {0};
    catalog_encode(&encoded, tier_catalog(writer->view.tier));
    if (encoded.failed) {
        buffer_free(&encoded);
        return fail_memory(error);
    }
    mailbox_lock(mailbox);
    buffer_free(&mailbox->incoming);
    mailbox->incoming = encoded;
    mailbox->incoming_count++;
    mailbox->written = writer->written;
    mailbox->activity++;
    for (size_t i = 0; i < queue_count(&mailbox->queue); i++) {
        struct queued_file *queued = &queue_files(&mailbox->queue)[i];
        for (size_t j = 0; j < buffer_count(&writer->complete, uint64_t); j++) {
            queued->is_archived |=
                queued->version_id == buffer_items(&writer->complete, uint64_t)[j];
        }
    }
    mailbox->threads[UPLOADER].is_woken = true;
    mailbox_unlock(mailbox);
    return CAIRN_OK;
}

/* Drop the versions that are done from this thread's copy of the queue. */
static void keep_unfinished(struct buffer *queue) {
    size_t kept = 0;
    for (size_t i = 0; i < queue_count(queue); i++) {
        if (!queue_files(queue)[i].is_archived) queue_files(queue)[kept++] = queue_files(queue)[i];
    }
    queue->size = kept * sizeof(struct queued_file);
}

static cairn_status needs_commit(struct catalog_writer *writer, bool *needs, cairn_error *error) {
    const struct catalog *archive = tier_catalog(writer->view.tier);
    *needs = writer->written != writer->posted;
    for (size_t i = 0; i < queue_count(&writer->queue); i++) {
        const struct queued_file *queued = &queue_files(&writer->queue)[i];
        *needs |= archive_view_find(&writer->view, queued->version_id, queued->file) == NULL;
    }
    for (size_t i = 0; i < archive->upload_count && !*needs; i++) {
        uint64_t id = archive->uploads[i].version_id;
        if (i == 0 || archive->uploads[i - 1].version_id != id) *needs = is_abandoned(writer, id);
    }
    buffer_free(&writer->complete);
    if (*needs) return CAIRN_OK;
    cairn_status status =
        upload_list_find_complete(archive, &writer->view, &writer->queue, &writer->complete, error);
    *needs = writer->complete.size > 0;
    return status;
}

static cairn_status catch_up(struct catalog_writer *writer, enum step_outcome *outcome,
                             cairn_error *error) {
    cairn_status status = take_mail(writer, error);
    keep_unfinished(&writer->queue);
    bool has_work =
        writer->written != writer->posted || writer->queue.size > 0 || writer->listed.size > 0;
    if (status != CAIRN_OK || !has_work) return status;

    bool changed = false;
    bool needs = false;
    status = archive_view_update(&writer->view, &changed, error);
    if (status == CAIRN_OK) status = check_archive(writer, error);
    if (status == CAIRN_OK) status = needs_commit(writer, &needs, error);
    if (status == CAIRN_OK && needs) {
        bool has_all_indexes = false;
        status = commit(writer, &has_all_indexes, error);
        /* Another writer committed first. The next step starts from its catalog. */
        if (status == CAIRN_CONFLICT) {
            *outcome = STEP_WAITING;
            return CAIRN_OK;
        }
        uint64_t before = writer->written;
        if (status == CAIRN_OK && (has_all_indexes || writer->is_claim))
            writer->written = writer->posted;
        if (status == CAIRN_OK) status = report(writer, error);
        if (status != CAIRN_OK) writer->written = before;
    }
    if (status != CAIRN_OK) return status;
    writer->is_claim = false;
    *outcome = needs ? STEP_AGAIN : writer->queue.size > 0 ? STEP_WAITING : STEP_IDLE;
    buffer_free(&writer->listed);
    writer->listed = writer->queue;
    writer->queue = (struct buffer){0};
    return CAIRN_OK;
}

static cairn_status writer_step(void *state, enum step_outcome *outcome, cairn_error *error) {
    struct catalog_writer *writer = state;
    cairn_status status = catch_up(writer, outcome, error);
    mailbox_lock(writer->mailbox);
    writer->mailbox->may_prune = false;
    mailbox_unlock(writer->mailbox);
    return status;
}

const struct thread_type catalog_writer_type = {writer_begin, writer_step, writer_free};
