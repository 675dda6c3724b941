#include "archive/uploader.h"

#include <stdlib.h>

#include "archive/uploads.h"
#include "format/incoming_file.h"

struct uploader {
    struct mailbox *mailbox;
    struct archive_view view;
    struct buffer queue; /* A copy of the mailbox's. */
    struct queued_file current;
};

static cairn_status uploader_begin(struct mailbox *mailbox, void **state, cairn_error *error) {
    struct uploader *uploader = *state = calloc(1, sizeof *uploader);
    if (uploader == NULL) return fail_memory(error);
    uploader->mailbox = mailbox;
    return archive_view_open(&uploader->view, mailbox->address, mailbox->timeout, error);
}

static void uploader_free(void *state) {
    struct uploader *uploader = state;
    if (uploader == NULL) return;
    archive_view_close(&uploader->view);
    buffer_free(&uploader->queue);
    free(uploader);
}

/* With the lock held. NULL if its version has left the queue. */
static struct queued_file *find_current(const struct uploader *uploader) {
    const struct buffer *queue = &uploader->mailbox->queue;
    for (struct queued_file *queued = queue_files(queue);
         queued < queue_files(queue) + queue_count(queue); queued++) {
        if (queued->version_id == uploader->current.version_id &&
            file_equal(queued->file, uploader->current.file))
            return queued;
    }
    return NULL;
}

static bool count_block(void *context, size_t bytes) {
    struct uploader *uploader = context;
    struct mailbox *mailbox = uploader->mailbox;
    mailbox_lock(mailbox);
    mailbox->activity++;
    mailbox->bytes_uploaded += bytes;
    bool is_wanted = !mailbox->is_closed && find_current(uploader) != NULL;
    mailbox_unlock(mailbox);
    return is_wanted;
}

/* A source that is damaged or gone is no failure of the archive: another copy may be sound. */
static cairn_status upload_current(struct uploader *uploader, const struct upload *upload,
                                   cairn_error *error) {
    struct mailbox *mailbox = uploader->mailbox;
    struct tier *archive = uploader->view.tier;
    struct file_copy copy = {uploader->current.source,
                             tier_home(archive),
                             {tier_catalog(archive)->store, upload->file},
                             upload->epoch,
                             count_block,
                             uploader};
    cairn_status status = file_copy(&copy, error);
    if (status == CAIRN_OK) status = volume_sync(copy.to, "", error);
    bool is_unreadable = status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND;
    mailbox_lock(mailbox);
    struct queued_file *queued = is_unreadable ? find_current(uploader) : NULL;
    if (queued != NULL) queued->is_unreadable = true;
    mailbox->threads[CATALOG_WRITER].is_woken |= status == CAIRN_OK;
    mailbox_unlock(mailbox);
    return is_unreadable || status == CAIRN_ABORTED ? CAIRN_OK : status;
}

static bool is_mine(const struct uploader *uploader, const struct queued_file *queued) {
    return queued->rank == uploader->mailbox->rank && !queued->is_unreadable &&
           !queued->is_archived;
}

/* One file at a time, so that a more urgent version gets its turn. It goes on looking until the
 * version is whole, since an upload that is cancelled is listed again, and must be made again. */
static cairn_status uploader_step(void *state, enum step_outcome *outcome, cairn_error *error) {
    struct uploader *uploader = state;
    cairn_status status = mailbox_copy_queue(uploader->mailbox, &uploader->queue, error);
    bool has_looked = false;
    for (size_t i = 0; i < queue_count(&uploader->queue) && status == CAIRN_OK; i++) {
        const struct queued_file *queued = &queue_files(&uploader->queue)[i];
        if (!is_mine(uploader, queued)) continue;
        bool changed = false;
        if (!has_looked) status = archive_view_update(&uploader->view, &changed, error);
        has_looked = true;
        if (status != CAIRN_OK) break;

        const struct upload *upload =
            archive_view_find(&uploader->view, queued->version_id, queued->file);
        const struct version *version =
            catalog_find(tier_catalog(uploader->view.tier), queued->version_id);
        if (upload != NULL || queued->is_recheck || version == NULL ||
            version->data[OWN_TIER] == DATA_NONE)
            *outcome = STEP_WAITING;
        bool arrived = true;
        if (upload != NULL)
            status = archive_view_has_arrived(&uploader->view, upload, &arrived, error);
        if (status != CAIRN_OK || arrived) continue;
        *outcome = STEP_AGAIN;
        uploader->current = *queued;
        return upload_current(uploader, upload, error);
    }
    return status;
}

const struct thread_type uploader_type = {uploader_begin, uploader_step, uploader_free};
