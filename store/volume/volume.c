#include "volume/volume.h"

#include <strings.h>

#include "volume/bucket.h"
#include "volume/directory.h"
#include "volume/volume_type.h"

/* Also with one slash, so that a mangled URL never becomes a directory named "s3:". */
static bool is_bucket(const char *address) {
    return strncasecmp(address, "s3:/", strlen("s3:/")) == 0;
}

struct volume_traits volume_traits(const char *address) {
    return is_bucket(address) ? (struct volume_traits){.is_remote = true}
                              : (struct volume_traits){.has_locks = true, .reads_drafts = true};
}

cairn_status volume_open(const char *address, struct volume **volume, cairn_error *error) {
    *volume = NULL;
    if (address == NULL || address[0] == '\0') {
        return fail(error, CAIRN_INVALID, "a path is missing");
    }
    return (is_bucket(address) ? bucket_open : directory_open)(address, volume, error);
}

void volume_close(struct volume *volume) {
    if (volume != NULL) volume->type->close(volume);
}

const char *volume_address(const struct volume *volume) {
    return volume->address;
}

cairn_status volume_identify(const struct volume *volume, uint64_t *identity, cairn_error *error) {
    return volume->type->identify(volume, identity, error);
}

cairn_status volume_create(struct volume *volume, bool durably, cairn_error *error) {
    return volume->type->create(volume, durably, error);
}

void volume_undo_create(struct volume *volume) {
    if (volume->type->undo_create != NULL) volume->type->undo_create(volume);
}

cairn_status volume_list(const struct volume *volume, const char *prefix,
                         struct volume_listing *listing, cairn_error *error) {
    cairn_status status = volume->type->list(volume, prefix, listing, error);
    if (status != CAIRN_OK) return status;
    return listing->arena.failed ? fail_memory(error) : buffer_status(&listing->entries, error);
}

void volume_listing_free(struct volume_listing *listing) {
    buffer_free(&listing->entries);
    arena_free(&listing->arena);
    *listing = (struct volume_listing){0};
}

cairn_status volume_examine(const struct volume *volume, const char *name,
                            struct volume_facts *facts, cairn_error *error) {
    *facts = (struct volume_facts){0};
    return volume->type->examine(volume, name, facts, error);
}

cairn_status volume_size(const struct volume *volume, const char *name, uint64_t *size,
                         cairn_error *error) {
    struct volume_facts facts;
    cairn_status status = volume_examine(volume, name, &facts, error);
    *size = facts.size;
    return status;
}

void volume_remove(struct volume *volume, const char *name) {
    volume->type->remove(volume, name);
}

cairn_status volume_sync(struct volume *volume, const char *folder, cairn_error *error) {
    return volume->type->sync(volume, folder, error);
}

cairn_status volume_open_file(const struct volume *volume, const char *name,
                              struct volume_file **file, cairn_error *error) {
    *file = NULL;
    return volume->type->open_file(volume, name, file, error);
}

void volume_close_file(struct volume_file *file) {
    if (file != NULL) file->type->close_file(file);
}

const char *volume_file_name(const struct volume_file *file) {
    return file->name;
}

cairn_status volume_file_size(const struct volume_file *file, uint64_t *size, cairn_error *error) {
    return file->type->file_size(file, size, error);
}

cairn_status volume_read(const struct volume_file *file, uint64_t offset, void *data, size_t size,
                         cairn_error *error) {
    return file->type->read(file, offset, data, size, error);
}

void volume_hint(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                 uint64_t size) {
    file->type->hint(file, hint, offset, size);
}

cairn_status volume_read_direct(const struct volume_file *file, uint64_t offset, void *data,
                                size_t size, cairn_error *error) {
    if (file->type->read_direct == NULL) return volume_read(file, offset, data, size, error);
    return file->type->read_direct(file, offset, data, size, error);
}

bool volume_is_cached(const struct volume_file *file, uint64_t offset) {
    return file->type->is_cached != NULL && file->type->is_cached(file, offset);
}

cairn_status volume_begin_draft(struct volume *volume, const char *name, struct volume_file **draft,
                                cairn_error *error) {
    *draft = NULL;
    return volume->type->begin_draft(volume, name, draft, error);
}

cairn_status volume_write(struct volume_file *draft, uint64_t offset, const void *data, size_t size,
                          cairn_error *error) {
    return draft->type->write(draft, offset, data, size, error);
}

cairn_status volume_flush(struct volume_file *draft, cairn_error *error) {
    return draft->type->flush(draft, error);
}

cairn_status volume_publish(struct volume_file *draft, enum publish_mode mode, cairn_error *error) {
    return draft->type->publish(draft, mode, error);
}

uint64_t volume_free_space(const struct volume *volume) {
    return volume->type->free_space(volume);
}

void volume_reserve(struct volume *volume, uint64_t size) {
    volume->type->reserve(volume, size);
}

cairn_status volume_try_lock(struct volume *volume, struct volume_lock **lock, uint64_t *token,
                             cairn_error *error) {
    *lock = NULL;
    return volume->type->try_lock(volume, lock, token, error);
}

void volume_unlock(struct volume *volume, struct volume_lock *lock) {
    if (lock != NULL) volume->type->unlock(lock);
}
