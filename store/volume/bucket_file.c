#include "volume/bucket_file.h"

#include "base/numbers.h"
#include "volume/bucket_private.h"
#include "volume/bucket_read_ahead.h"

enum { TAIL_BYTES = 128 << 10 };

struct bucket_file {
    struct volume_file base;
    const struct bucket *bucket;
    struct s3_object object;
    uint64_t tail_offset;
    struct bucket_key key;
    struct file_address address;
    uint8_t tail[TAIL_BYTES];
};

static const struct bucket_file *as_own(const struct volume_file *file) {
    return (const struct bucket_file *)file;
}

static void file_close(struct volume_file *file) {
    read_ahead_forget(as_own(file)->bucket->read_ahead, &as_own(file)->object);
    free(file);
}

static cairn_status file_size(const struct volume_file *file, uint64_t *size, cairn_error *error) {
    (void)error;
    *size = as_own(file)->object.size;
    return CAIRN_OK;
}

static cairn_status file_read(const struct volume_file *file, uint64_t offset, void *data,
                              size_t size, cairn_error *error) {
    const struct bucket_file *own = as_own(file);
    if (size == 0) return CAIRN_OK;
    if (offset > own->object.size || size > own->object.size - offset)
        return fail(error, CAIRN_DAMAGED, "%s is damaged: it is cut short", file->name);
    uint8_t *bytes = data;
    size_t before_tail = offset < own->tail_offset ? min_u64(size, own->tail_offset - offset) : 0;
    if (before_tail < size) {
        memcpy(bytes + before_tail, own->tail + (offset + before_tail - own->tail_offset),
               size - before_tail);
    }
    size_t done =
        read_ahead_take(own->bucket->read_ahead, &own->object, offset, bytes, before_tail);
    if (done == before_tail) return CAIRN_OK;
    return s3_object_read(own->bucket->client, &own->object, offset + done, bytes + done,
                          before_tail - done, NULL, error);
}

static void file_hint(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                      uint64_t size) {
    const struct bucket_file *own = as_own(file);
    if ((hint != HINT_SEQUENTIAL && hint != HINT_WILL_READ) || offset >= own->tail_offset) return;
    read_ahead_expect(own->bucket->read_ahead, &own->object, offset,
                      min_u64(size != 0 ? size : UINT64_MAX, own->tail_offset - offset));
}

static bool file_is_cached(const struct volume_file *file, uint64_t offset) {
    const struct bucket_file *own = as_own(file);
    return read_ahead_has(own->bucket->read_ahead, &own->object, offset);
}

static const struct volume_type file_type = {.close_file = file_close,
                                             .file_size = file_size,
                                             .read = file_read,
                                             .hint = file_hint,
                                             .is_cached = file_is_cached};

cairn_status bucket_open_file(const struct volume *volume, const char *name,
                              struct volume_file **file, cairn_error *error) {
    struct bucket_file *own = malloc(sizeof *own);
    if (own == NULL) return fail_memory(error);
    own->base = (struct volume_file){&file_type, own->address.text};
    own->bucket = (const struct bucket *)volume;
    own->key = bucket_key(own->bucket, name);
    own->address = volume_file_address(volume->address, name);
    cairn_status status = s3_object_open(own->bucket->client, own->key.text, &own->object,
                                         own->tail, TAIL_BYTES, error);
    if (status != CAIRN_OK) {
        free(own);
        return status;
    }
    own->tail_offset = own->object.size - min_u64(own->object.size, TAIL_BYTES);
    *file = &own->base;
    return CAIRN_OK;
}
