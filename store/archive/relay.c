#include "archive/relay.h"

#include "archive/queue.h"
#include "archive/uploads.h"
#include "redundancy/copy.h"

static const struct upload *find_upload(const struct catalog *catalog,
                                        const struct queued_file *queued) {
    for (const struct upload *upload = catalog->uploads;
         upload < catalog->uploads + catalog->upload_count; upload++) {
        if (upload->version_id == queued->version_id && file_equal(upload->file, queued->file))
            return upload;
    }
    return NULL;
}

/* On the leader. Encode a version's id, an epoch, and those of the version's files that are to be
 * relayed under that epoch. Nothing is encoded if no version has any. */
static cairn_status choose_batch(const struct archive *archive, struct buffer *batch,
                                 cairn_error *error) {
    const struct buffer *queue = &archive->mailbox->queue;
    const struct upload *first = NULL;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < queue_count(queue) && status == CAIRN_OK; i++) {
        const struct queued_file *queued = &queue_files(queue)[i];
        const struct upload *upload =
            queued->rank == RELAYED ? find_upload(&archive->catalog, queued) : NULL;
        if (upload == NULL || (first != NULL && (upload->version_id != first->version_id ||
                                                 upload->epoch != first->epoch)))
            continue;
        bool arrived = false;
        status = upload_has_arrived(tier_home(archive->tier), archive->catalog.store, upload,
                                    &arrived, error);
        if (arrived) continue;
        if (first == NULL) put_u64s(batch, (uint64_t[]){upload->version_id, upload->epoch}, 2);
        if (first == NULL) first = upload;
        put_file(batch, upload->file);
    }
    return status;
}

/* The archive is the last of the sites. */
static cairn_status plan_relay(const struct copy_job *job, struct placement *placement,
                               cairn_error *error) {
    for (struct reader files = *(const struct reader *)job->context; reader_has_more(&files);) {
        struct file_id file = get_file(&files);
        if (place_file(placement, file, (uint32_t)job->site_count - 1)) continue;
        error_set(error, CAIRN_DAMAGED, "no visible directory has a sound copy of %s",
                  file_name(file).text);
        explain_absence(job->tier, error);
        return CAIRN_DAMAGED;
    }
    return CAIRN_OK;
}

static cairn_status relay_batch(struct archive *archive, uint64_t epoch, struct reader files,
                                cairn_error *error) {
    struct tier *nodes = archive->nodes;
    struct required_files required = {0};
    for (struct reader rest = files; reader_has_more(&rest);) {
        struct file_id file = get_file(&rest);
        required.arena.failed |= !map_put(&required.files, &file, sizeof file, 0);
    }
    size_t count = tier_site_count(nodes);
    struct site *sites = arena_extend(&required.arena, tier_sites(nodes), count, 1, sizeof *sites);
    if (sites != NULL) {
        sites[count] = (struct site){.leader = archive->leader,
                                     .address = archive->mailbox->address,
                                     .volume = tier_home(archive->tier),
                                     .is_silent = true};
    }
    struct copy_job job = {sites, count + 1, &required, plan_relay, nodes, &files, .epoch = epoch};
    cairn_status status = copy_files(&job, error);
    inventory_free(&job.damaged);
    required_files_free(&required);
    return status;
}

cairn_status relay_files(struct archive *archive, bool *is_waiting, cairn_error *error) {
    struct group *group = archive_group(archive);
    cairn_status status = CAIRN_OK;
    for (bool has_more = relay_is_needed(archive); has_more && status == CAIRN_OK;) {
        struct buffer batch = {0};
        if (group->rank == archive->leader) status = choose_batch(archive, &batch, error);
        status = group_broadcast(group, status, archive->leader, &batch, error);
        has_more = status == CAIRN_OK && batch.size > 0;
        if (has_more) {
            struct reader reader = reader_of(batch.data, batch.size);
            uint64_t version_id = get_u64(&reader);
            uint64_t epoch = get_u64(&reader);
            status = relay_batch(archive, epoch, reader, error);
            const struct version *version = catalog_find(&archive->catalog, version_id);
            if (status == CAIRN_DAMAGED && version != NULL) {
                queue_give_up(archive, version, error);
                status = CAIRN_OK;
            }
            if (group->rank == archive->leader)
                mailbox_wake(archive->mailbox, CATALOG_WRITER, NULL);
        }
        buffer_free(&batch);
    }
    *is_waiting = false;
    const struct buffer *queue = &archive->mailbox->queue;
    for (size_t i = 0; i < queue_count(queue); i++) {
        const struct queued_file *queued = &queue_files(queue)[i];
        *is_waiting |= queued->rank == RELAYED && find_upload(&archive->catalog, queued) == NULL;
    }
    return status;
}

bool relay_is_needed(const struct archive *archive) {
    bool needs = false;
    for (size_t i = 0; archive->mailbox != NULL && i < queue_count(&archive->mailbox->queue); i++) {
        needs |= queue_files(&archive->mailbox->queue)[i].rank == RELAYED;
    }
    return needs;
}
