#include "format/sealed_reader.h"

#include <errno.h>

#include "base/workers.h"
#include "format/skeleton.h"
#include "format/store_files.h"

static cairn_status check_label(const struct sealed_file *file, struct file_label expected,
                                cairn_error *error) {
    const struct file_label *found = &file->seal.label;
    if (expected.file.id == 0) expected.file.id = found->file.id;
    if (file_has_twin(expected.file)) expected.file.slot = TWIN_A;
    if (!file_equal(found->file, expected.file)) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: it is another file under this name",
                    file->path);
    }
    if (!hash_equal(expected.store, (struct hash){0}) &&
        !hash_equal(expected.store, found->store)) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: it belongs to another store", file->path);
    }
    return CAIRN_OK;
}

static cairn_status compare_tree(const struct sealed_file *file, struct hash found,
                                 cairn_error *error) {
    if (hash_equal(found, file->seal.tree)) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: its pages fail their checksum", file->path);
}

cairn_status sealed_check_tree(const struct sealed_file *file, cairn_error *error) {
    struct hash found;
    cairn_status status = seal_hash_file_tree(&file->seal, file->source, &found, error);
    return status == CAIRN_OK ? compare_tree(file, found, error) : status;
}

/* Read the tree to its offsets in `database`, and check it. */
static cairn_status read_tree(const struct sealed_file *file, uint8_t *database,
                              cairn_error *error) {
    for (size_t i = 0; i <= file->seal.chunk_count; i++) {
        struct extent range = seal_tree_range(&file->seal, i);
        if (range.size == 0) continue;
        cairn_status status =
            volume_read(file->source, range.offset, database + range.offset, range.size, error);
        if (status != CAIRN_OK) return status;
    }
    return compare_tree(file, seal_hash_tree(&file->seal, database), error);
}

/* A document may be large, so the directory does not repeat it. */
static cairn_status read_document(struct sealed_file *file, cairn_error *error) {
    struct record *record = (struct record *)sealed_find(file, &(struct key){1, {RECORD_DOCUMENT}});
    if (record == NULL) return CAIRN_OK;
    uint8_t *database = arena_new(&file->arena, uint8_t, file->seal.length);
    if (database == NULL) return fail_memory(error);
    record->data = database + record->offset;
    return read_tree(file, database, error);
}

static cairn_status check_code(const struct sealed_file *file, int code, cairn_error *error) {
    if (code == 0) return CAIRN_OK;
    if (code > 0) return fail_system(error, code, "cannot read %s", file->path);
    return fail(error, CAIRN_DAMAGED, "%s is damaged: %s", file->path, skeleton_strerror(code));
}

static int copy_records(struct sealed_file *file, struct skeleton *skeleton) {
    struct seal *seal = &file->seal;
    int code =
        skeleton_list(skeleton, seal->anchor, &file->arena, &seal->records, &seal->record_count);
    for (size_t i = 0; i < seal->record_count; i++) {
        struct record *record = &seal->records[i];
        bool is_chunk = record->key[0] == RECORD_CHUNK;
        record->key = arena_copy(&file->arena, record->key, record->key_size);
        record->data = is_chunk ? NULL : arena_copy(&file->arena, record->data, record->size);
    }
    return file->arena.failed ? ENOMEM : code;
}

/* LMDB crashes or misreads on a damaged page, so it sees the tree only after the check. */
static cairn_status list_format_1(struct sealed_file *file, cairn_error *error) {
    struct skeleton *skeleton = NULL;
    cairn_status status = check_code(file, skeleton_new(file->seal.length, &skeleton), error);
    if (status == CAIRN_OK) status = read_tree(file, skeleton_bytes(skeleton), error);
    if (status == CAIRN_OK) status = check_code(file, copy_records(file, skeleton), error);
    skeleton_free(skeleton);
    return status;
}

static cairn_status load_records(struct sealed_file *file, struct file_label expected,
                                 cairn_error *error) {
    file->path = arena_string(&file->arena, volume_file_name(file->source));
    if (file->path == NULL) return fail_memory(error);
    cairn_status status = seal_read(&file->seal, &file->arena, file->source, error);
    if (status == CAIRN_OK) status = check_label(file, expected, error);
    if (status != CAIRN_OK) return status;
    return file->seal.format == 1 ? list_format_1(file, error) : read_document(file, error);
}

cairn_status sealed_open(struct sealed_file *file, const struct volume *volume,
                         struct file_label expected, cairn_error *error) {
    *file = (struct sealed_file){.volume = volume, .id = expected.file};
    cairn_status status = file_open(volume, expected.file, &file->source, error);
    return status == CAIRN_OK ? load_records(file, expected, error) : status;
}

cairn_status sealed_open_draft(struct sealed_file *file, struct volume_file *draft,
                               struct file_label expected, cairn_error *error) {
    *file = (struct sealed_file){.source = draft};
    return load_records(file, expected, error);
}

void sealed_release_source(struct sealed_file *file) {
    bool is_draft = file->volume == NULL;
    if (!is_draft) volume_close_file(file->source);
    file->source = NULL;
}

void sealed_close(struct sealed_file *file) {
    sealed_release_source(file);
    arena_free(&file->arena);
}

const struct record *sealed_find(const struct sealed_file *file, const struct key *key) {
    struct record wanted = {.key = key->bytes, .key_size = (uint32_t)key->size};
    return bsearch(&wanted, file->seal.records, file->seal.record_count, sizeof wanted,
                   compare_record_keys);
}

void sealed_hint(const struct sealed_file *file, enum volume_hint hint, struct extent range) {
    if (file->source != NULL) volume_hint(file->source, hint, range.offset, range.size);
}

/* Readahead may have brought in the start of a range, and a neighbour's read either end. */
static bool is_cached(const struct volume_file *source, struct extent range) {
    return volume_is_cached(source, range.offset + range.size / 4 * 3);
}

bool sealed_is_cached(const struct sealed_file *file, struct extent range) {
    return file->source != NULL && is_cached(file->source, range);
}

/* Give the underlying file, which is opened anew if it was released. */
static cairn_status get_source(const struct sealed_file *file, struct volume_file **source,
                               cairn_error *error) {
    *source = file->source;
    return *source != NULL ? CAIRN_OK : file_open(file->volume, file->id, source, error);
}

/* A segment that has gone since it was opened is a missing copy. The caller turns to another, or
 * finds that its version was pruned. */
static cairn_status put_source(const struct sealed_file *file, struct volume_file *source,
                               cairn_status status, cairn_error *error) {
    if (source != file->source) volume_close_file(source);
    if (status == CAIRN_NOT_FOUND) status = error->status = CAIRN_DAMAGED;
    return status;
}

cairn_status sealed_read(const struct sealed_file *file, const struct record *record, void *data,
                         struct hash *hash, cairn_error *error) {
    /* Each step is hashed while it is still in the core's own cache, which is too small for a whole
     * chunk and the pages that it was copied from. */
    enum { STEP = 256 << 10 };
    struct volume_file *source = NULL;
    struct hasher hasher;
    hasher_begin(&hasher);
    cairn_status status = get_source(file, &source, error);
    for (size_t done = 0; done < record->size && status == CAIRN_OK; done += STEP) {
        size_t size = min_u64(STEP, record->size - done);
        status = volume_read(source, record->offset + done, (uint8_t *)data + done, size, error);
        if (status == CAIRN_OK) hasher_add(&hasher, (uint8_t *)data + done, size);
    }
    *hash = hasher_end(&hasher);
    return put_source(file, source, status, error);
}

cairn_status sealed_read_blocks(const struct sealed_file *file, struct extent blocks,
                                enum cache_policy policy, uint8_t *data, cairn_error *error) {
    struct volume_file *source = NULL;
    cairn_status status = get_source(file, &source, error);
    if (status != CAIRN_OK) return put_source(file, source, status, error);
    if (is_cached(source, blocks)) {
        status = volume_read(source, blocks.offset, data, blocks.size, error);
    } else {
        work_begin_io();
        status = policy == BYPASS_CACHE
                     ? volume_read_direct(source, blocks.offset, data, blocks.size, error)
                     : volume_read(source, blocks.offset, data, blocks.size, error);
        work_end_io();
    }
    return put_source(file, source, status, error);
}
