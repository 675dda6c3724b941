#include "volume/bucket_draft.h"

#include <inttypes.h>

#include "base/host.h"
#include "base/numbers.h"
#include "base/pages.h"
#include "base/workers.h"
#include "s3/multipart.h"
#include "volume/directory_file.h"

struct part {
    struct draft *draft;
    size_t index;
    uint8_t *data;  /* NULL before the first write, and once it has been sent. */
    size_t claimed; /* Bytes that writers have begun to copy in. */
    size_t filled;  /* Bytes that they have copied. */
    struct s3_receipt receipt;
    pthread_t thread;
    struct part *next_sent;
};

struct draft {
    struct volume_file base;
    struct bucket *bucket;
    struct s3_write write;
    const char *marker;
    bool is_published;
    atomic_bool cancelled;

    pthread_mutex_t mutex; /* Guards this group. */
    pthread_cond_t part_sent;
    struct arena arena;
    struct buffer parts; /* Of struct part *, by index. */
    uint64_t size;
    size_t sending;          /* Threads that have not been joined. */
    struct part *sent;       /* Those of them that have finished. */
    struct page_pool memory; /* For the parts. */
    cairn_error failure;     /* The first of any part. */

    pthread_mutex_t begin_mutex; /* Guards this group, and is held while the upload begins. */
    struct arena begin_arena;
    bool has_begun;
    const char *upload_id; /* NULL if it has not begun, or failed to. */
    cairn_error begin_failure;
};

static struct part *part_at(const struct draft *draft, size_t index) {
    return buffer_items(&draft->parts, struct part *)[index];
}

static size_t part_size(const struct draft *draft) {
    return draft->memory.size;
}

static size_t part_count(const struct draft *draft) {
    return buffer_count(&draft->parts, struct part *);
}

/* ---- Sending parts --------------------------------------------------------------------------- */

static cairn_status begin_upload_once(struct draft *draft, cairn_error *error) {
    struct s3_client *client = draft->bucket->client;
    pthread_mutex_lock(&draft->begin_mutex);
    if (!draft->has_begun) {
        draft->has_begun = true;
        struct s3_write marker = {.key = draft->marker};
        if (s3_object_put(client, marker, NULL, 0, false, &draft->begin_failure) == CAIRN_OK) {
            (void)s3_multipart_begin(client, draft->write, &draft->begin_arena, &draft->upload_id,
                                     &draft->begin_failure);
        }
    }
    pthread_mutex_unlock(&draft->begin_mutex);
    if (draft->upload_id != NULL) return CAIRN_OK;
    *error = draft->begin_failure;
    return error_status(error);
}

static void *send_part(void *context) {
    struct part *part = context;
    struct draft *draft = part->draft;
    cairn_error error;
    cairn_status status = begin_upload_once(draft, &error);
    if (status == CAIRN_OK) {
        status = s3_multipart_send(draft->bucket->client, draft->write.key, draft->upload_id,
                                   part->index, part->data, part->filled, &draft->cancelled,
                                   &part->receipt, &error);
    }
    pthread_mutex_lock(&draft->mutex);
    if (status != CAIRN_OK && draft->failure.status == CAIRN_OK) draft->failure = error;
    if (status != CAIRN_OK) draft->cancelled = true;
    part->next_sent = draft->sent;
    draft->sent = part;
    pthread_cond_broadcast(&draft->part_sent);
    pthread_mutex_unlock(&draft->mutex);
    return NULL;
}

/* The functions from here to the next heading are called with the mutex held. */

static void wait_until_sending_at_most(struct draft *draft, size_t most) {
    while (draft->sent != NULL || draft->sending > most) {
        struct part *part = draft->sent;
        if (part == NULL) {
            pthread_cond_wait(&draft->part_sent, &draft->mutex);
            continue;
        }
        draft->sent = part->next_sent;
        pthread_join(part->thread, NULL);
        draft->sending--;
        page_pool_give(&draft->memory, part->data);
        part->data = NULL;
        pthread_cond_broadcast(&draft->part_sent);
    }
}

static void start_sending(struct part *part) {
    struct draft *draft = part->draft;
    wait_until_sending_at_most(draft, s3_client_settings(draft->bucket->client)->connections - 1);
    if (draft->failure.status != CAIRN_OK) return;
    if (thread_start(&part->thread, send_part, part)) {
        draft->sending++;
    } else {
        error_set(&draft->failure, CAIRN_NO_MEMORY, "cannot start a thread to write %s",
                  draft->base.name);
    }
}

static cairn_status report_failure(const struct draft *draft, cairn_error *error) {
    if (draft->failure.status != CAIRN_OK) *error = draft->failure;
    return draft->failure.status;
}

static cairn_status refuse_uneven(const struct draft *draft, cairn_error *error) {
    return fail(error, CAIRN_INVALID, "cannot write %s: not every byte was written exactly once",
                draft->base.name);
}

/* Find the part that `size` bytes are about to be copied into, and give it memory. */
static cairn_status claim(struct draft *draft, uint64_t index, size_t size, struct part **claimed,
                          cairn_error *error) {
    if (index >= MAX_PARTS) {
        return fail(error, CAIRN_IO, "cannot write %s: it has more than %d parts of %zu bytes",
                    draft->base.name, MAX_PARTS, part_size(draft));
    }
    while (part_count(draft) <= index) {
        struct part *added = arena_new(&draft->arena, struct part, 1);
        if (added == NULL) return fail_memory(error);
        *added = (struct part){.draft = draft, .index = part_count(draft)};
        put_bytes(&draft->parts, &added, sizeof added);
        if (draft->parts.failed) return fail_memory(error);
    }
    struct part *part = *claimed = part_at(draft, index);
    if (size > part_size(draft) - part->claimed) return refuse_uneven(draft, error);
    if (part->data == NULL) part->data = page_pool_take(&draft->memory);
    if (part->data == NULL) return fail_memory(error);
    part->claimed += size;
    return CAIRN_OK;
}

/* ---- The draft's share of volume_type.h ------------------------------------------------------ */

static cairn_status draft_write(struct volume_file *file, uint64_t offset, const void *data,
                                size_t size, cairn_error *error) {
    struct draft *draft = (struct draft *)file;
    pthread_mutex_lock(&draft->mutex);
    cairn_status status = report_failure(draft, error);
    for (size_t done = 0; done < size && status == CAIRN_OK;) {
        size_t within = (offset + done) % part_size(draft);
        size_t piece = min_u64(size - done, part_size(draft) - within);
        struct part *part = NULL;
        status = claim(draft, (offset + done) / part_size(draft), piece, &part, error);
        if (status != CAIRN_OK) break;
        pthread_mutex_unlock(&draft->mutex);
        memcpy(part->data + within, (const uint8_t *)data + done, piece);
        pthread_mutex_lock(&draft->mutex);
        done += piece;
        draft->size = max_u64(draft->size, offset + done);
        part->filled += piece;
        if (part->filled == part_size(draft)) start_sending(part);
        status = report_failure(draft, error);
    }
    pthread_mutex_unlock(&draft->mutex);
    return status;
}

static cairn_status draft_flush(struct volume_file *file, cairn_error *error) {
    struct draft *draft = (struct draft *)file;
    pthread_mutex_lock(&draft->mutex);
    uint64_t filled = 0;
    for (size_t i = 0; i < part_count(draft); i++) filled += part_at(draft, i)->filled;
    cairn_status status = filled == draft->size ? CAIRN_OK : refuse_uneven(draft, error);
    if (status == CAIRN_OK && part_count(draft) > 1 && draft->size % part_size(draft) != 0)
        start_sending(part_at(draft, part_count(draft) - 1));
    wait_until_sending_at_most(draft, 0);
    if (draft->failure.status != CAIRN_OK) status = report_failure(draft, error);
    pthread_mutex_unlock(&draft->mutex);
    return status;
}

static cairn_status complete_upload(struct draft *draft, bool if_absent, cairn_error *error) {
    struct s3_receipt *receipts = arena_new(&draft->arena, struct s3_receipt, part_count(draft));
    if (receipts == NULL) return fail_memory(error);
    for (size_t i = 0; i < part_count(draft); i++) receipts[i] = part_at(draft, i)->receipt;
    cairn_status status =
        s3_multipart_complete(draft->bucket->client, draft->write, draft->upload_id, receipts,
                              part_count(draft), if_absent, error);
    cairn_error ignored;
    if (status == CAIRN_OK) (void)s3_object_delete(draft->bucket->client, draft->marker, &ignored);
    return status;
}

static cairn_status draft_publish(struct volume_file *file, enum publish_mode mode,
                                  cairn_error *error) {
    struct draft *draft = (struct draft *)file;
    bool if_absent = mode == PUBLISH_IF_ABSENT;
    cairn_status status = if_absent ? bucket_check_conditions(draft->bucket, error) : CAIRN_OK;
    if (status == CAIRN_OK && draft->has_begun) {
        status = complete_upload(draft, if_absent, error);
    } else if (status == CAIRN_OK) {
        const void *data = draft->size > 0 ? part_at(draft, 0)->data : NULL;
        status =
            s3_object_put(draft->bucket->client, draft->write, data, draft->size, if_absent, error);
    }
    draft->is_published = status == CAIRN_OK;
    return status;
}

/* The marker stays unless the upload is known to be gone, so that a prune can try again. */
static void abort_upload(const struct draft *draft) {
    struct s3_client *client = draft->bucket->client;
    cairn_error ignored;
    if (draft->upload_id == NULL || s3_client_is_in_outage(client)) return;
    if (s3_multipart_abort(client, draft->write.key, draft->upload_id, &ignored) == CAIRN_OK)
        (void)s3_object_delete(client, draft->marker, &ignored);
}

static void draft_close(struct volume_file *file) {
    struct draft *draft = (struct draft *)file;
    draft->cancelled = true;
    pthread_mutex_lock(&draft->mutex);
    wait_until_sending_at_most(draft, 0);
    pthread_mutex_unlock(&draft->mutex);
    if (!draft->is_published) abort_upload(draft);
    for (size_t i = 0; i < part_count(draft); i++)
        page_pool_give(&draft->memory, part_at(draft, i)->data);
    page_pool_empty(&draft->memory);
    buffer_free(&draft->parts);
    arena_free(&draft->begin_arena);
    arena_free(&draft->arena);
    free(draft);
}

static cairn_status refuse_reading(const struct volume_file *file, cairn_error *error) {
    return fail(error, CAIRN_UNSUPPORTED, "%s cannot be read before it is published", file->name);
}

static cairn_status draft_size(const struct volume_file *file, uint64_t *size, cairn_error *error) {
    *size = 0;
    return refuse_reading(file, error);
}

static cairn_status draft_read(const struct volume_file *file, uint64_t offset, void *data,
                               size_t size, cairn_error *error) {
    (void)offset;
    (void)data;
    (void)size;
    return refuse_reading(file, error);
}

static void draft_hint(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                       uint64_t size) {
    (void)offset;
    struct draft *draft = (struct draft *)file;
    if (hint != HINT_LARGE_DRAFT || part_count(draft) > 0) return;
    /* A tenth of the parts is left over, in case the estimate is low. */
    draft->memory.size = max_u64(USUAL_PART_BYTES, round_up(size / (MAX_PARTS * 9 / 10), 1 << 20));
}

static const struct volume_type draft_type = {.close_file = draft_close,
                                              .file_size = draft_size,
                                              .read = draft_read,
                                              .hint = draft_hint,
                                              .write = draft_write,
                                              .flush = draft_flush,
                                              .publish = draft_publish};

cairn_status bucket_begin_draft(struct volume *volume, const char *name, struct volume_file **draft,
                                cairn_error *error) {
    struct draft *own = malloc(sizeof *own);
    if (own == NULL) return fail_memory(error);
    *own = (struct draft){.base.type = &draft_type,
                          .bucket = (struct bucket *)volume,
                          .write.id = random_id(),
                          .memory.size = USUAL_PART_BYTES,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .part_sent = PTHREAD_COND_INITIALIZER,
                          .begin_mutex = PTHREAD_MUTEX_INITIALIZER};
    own->base.name = arena_format(&own->arena, "%s/%s", volume->address, name);
    own->write.key = arena_format(&own->arena, "%s", bucket_key(own->bucket, name).text);
    own->marker = arena_format(&own->arena, "%s.%016" PRIx64 ".tmp", own->write.key, own->write.id);
    if (own->arena.failed) {
        draft_close(&own->base);
        return fail_memory(error);
    }
    *draft = &own->base;
    return CAIRN_OK;
}

void bucket_remove_draft(const struct bucket *bucket, const char *name) {
    struct bucket_key marker = bucket_key(bucket, name);
    struct bucket_key key = marker;
    key.text[directory_draft_stem(marker.text)] = '\0';
    cairn_error ignored;
    if (s3_multipart_abort_all(bucket->client, key.text, &ignored) == CAIRN_OK)
        (void)s3_object_delete(bucket->client, marker.text, &ignored);
}
