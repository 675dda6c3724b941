#include "archive/queue.h"

#include "archive/catalog_writer.h"
#include "archive/uploader.h"
#include "sites/index.h"
#include "sites/inventory_gather.h"

/* Only this thread changes which files the queue has, so it may read that without the lock. */
bool queue_contains(const struct archive *archive, uint64_t version_id) {
    return queue_has_version(&archive->mailbox->queue, version_id);
}

void queue_remove(struct archive *archive, uint64_t version_id) {
    struct buffer *queue = &archive->mailbox->queue;
    mailbox_lock(archive->mailbox);
    size_t kept = 0;
    for (size_t i = 0; i < queue_count(queue); i++) {
        if (queue_files(queue)[i].version_id != version_id)
            queue_files(queue)[kept++] = queue_files(queue)[i];
    }
    queue->size = kept * sizeof(struct queued_file);
    mailbox_unlock(archive->mailbox);
}

/* Only the last few are remembered, in a list that cannot fail to grow on one rank alone. The next
 * commit on the nodes records them. */
void queue_give_up(struct archive *archive, const struct version *version,
                   const cairn_error *damage) {
    queue_remove(archive, version->id);
    archive->given_up[archive->given_up_count++ % MOST_GIVEN_UP] = version->id;
    archive->loss = *damage;
    error_prefix(&archive->loss, "%s: ", version_text(version).text);
    tier_note_damage(archive->nodes, true);
}

bool queue_gave_up(const struct archive *archive, uint64_t version_id) {
    for (size_t i = 0; i < MOST_GIVEN_UP; i++) {
        if (archive->given_up[i] == version_id) return true;
    }
    return false;
}

struct assignment {
    struct archive *archive;
    const struct version *version;
    struct inventory inventory;
    uint64_t *loads; /* By rank, the bytes that it has been given. */
    struct buffer queue;
    bool has_own_files;
};

static cairn_status assign_file(struct assignment *assignment, struct file_id file,
                                cairn_error *error) {
    struct archive *archive = assignment->archive;
    struct queued_file queued = {assignment->version->id, file, .rank = RELAYED,
                                 .is_thinned = assignment->version->thinned[OWN_TIER],
                                 .is_recheck = assignment->version->data[OTHER_TIER] > DATA_DUE ||
                                               archive->is_copy};
    const struct site *chosen = NULL;
    struct copies copies = inventory_find(&assignment->inventory, file);
    for (size_t i = 0; i < copies.count; i++) {
        const struct site *site = tier_site(archive->nodes, copies.items[i].site);
        queued.size = copies.items[i].size;
        if (archive->reaches[site->leader] &&
            (chosen == NULL || assignment->loads[site->leader] < assignment->loads[chosen->leader]))
            chosen = site;
    }
    cairn_status status = CAIRN_OK;
    if (chosen != NULL) {
        queued.rank = chosen->leader;
        assignment->loads[queued.rank] += queued.size;
    }
    if (chosen != NULL && tier_leads(archive->nodes, chosen)) {
        assignment->has_own_files = true;
        status = mailbox_source(archive->mailbox, chosen->volume, &queued.source, error);
    }
    put_bytes(&assignment->queue, &queued, sizeof queued);
    return status;
}

/* Local. Make the new queue, apart from what the threads have noted in the old one meanwhile. */
static cairn_status assign_files(struct assignment *assignment, const struct version_files *files,
                                 cairn_error *error) {
    struct archive *archive = assignment->archive;
    assignment->loads = calloc((size_t)archive_group(archive)->size, sizeof *assignment->loads);
    cairn_status status = assignment->loads != NULL ? CAIRN_OK : fail_memory(error);
    for (size_t b = 0; b < files->count; b++) {
        for (size_t i = 0; i < files->bundles[b].count && status == CAIRN_OK; i++) {
            status = assign_file(assignment, files->bundles[b].files[i], error);
        }
    }
    for (size_t i = 0; i < INDEX_FILES && status == CAIRN_OK; i++) {
        status = assign_file(assignment, index_file(files->version, i), error);
    }
    size_t old_size = archive->mailbox->queue.size;
    if (old_size > 0) (void)buffer_extend(&assignment->queue, old_size);
    return status == CAIRN_OK ? buffer_status(&assignment->queue, error) : status;
}

/* Local. The assignment's queue has the new files, and then room for the old. */
static void install_queue(struct assignment *assignment, bool is_urgent) {
    struct archive *archive = assignment->archive;
    struct mailbox *mailbox = archive->mailbox;
    uint8_t *files = assignment->queue.data;
    mailbox_lock(mailbox);
    struct buffer old = mailbox->queue;
    size_t added = assignment->queue.size - old.size;
    if (!is_urgent) memmove(files + old.size, files, added);
    if (old.size > 0) memcpy(is_urgent ? files + added : files, old.data, old.size);
    mailbox->queue = assignment->queue;
    assignment->queue = old;
    mailbox_unlock(mailbox);
    if (assignment->has_own_files) mailbox_wake(mailbox, UPLOADER, &uploader_type);
    if (mailbox->rank == archive->leader)
        mailbox_wake(mailbox, CATALOG_WRITER, &catalog_writer_type);
}

cairn_status queue_add(struct archive *archive, const struct version *version, bool is_urgent,
                       cairn_error *error) {
    if (is_urgent) queue_remove(archive, version->id);
    if (queue_contains(archive, version->id)) return CAIRN_OK;
    struct tier *nodes = archive->nodes;
    struct assignment assignment = {.archive = archive, .version = version};
    struct required_files required = {0};
    struct table table = {0};
    cairn_status status = index_fetch_table(nodes, version, &table, error);
    if (status == CAIRN_OK) {
        required_files_add(&required, version, &table);
        struct inventory_request request = {tier_sites(nodes), tier_site_count(nodes),
                                            .needs = &required};
        status = inventory_gather(nodes, status, &request, &assignment.inventory, error);
    }
    if (status == CAIRN_OK) {
        status = group_vote(archive_group(archive),
                            assign_files(&assignment, required_versions(&required), error), error);
    }
    if (status == CAIRN_OK) install_queue(&assignment, is_urgent);
    buffer_free(&assignment.queue);
    free(assignment.loads);
    inventory_free(&assignment.inventory);
    required_files_free(&required);
    table_clear(&table);
    return status;
}
