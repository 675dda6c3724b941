#include "format/sealed_reader.h"

#include <errno.h>
#include <lmdb.h>

#include "base/numbers.h"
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

static cairn_status check_tree(const struct sealed_file *file, cairn_error *error) {
    struct hash tree;
    cairn_status status = seal_hash_tree(&file->seal, file->source, &tree, error);
    if (status != CAIRN_OK || hash_equal(tree, file->seal.tree)) return status;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: its pages fail their checksum", file->path);
}

static int copy_records(struct sealed_file *file, MDB_cursor *cursor, size_t count) {
    file->records = arena_new(&file->arena, struct record, count);
    uintptr_t map = 0;
    for (; file->count < count && !file->arena.failed; file->count++) {
        MDB_val key;
        MDB_val value;
        int code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT);
        if (code != 0) return code;
        if (file->count == 0) map = (uintptr_t)key.mv_data - file->seal.anchor;
        struct record *record = &file->records[file->count];
        *record = (struct record){.key = arena_copy(&file->arena, key.mv_data, key.mv_size),
                                  .offset = (uintptr_t)value.mv_data - map,
                                  .size = (uint32_t)value.mv_size,
                                  .key_size = (uint32_t)key.mv_size};
        if (*(uint8_t *)key.mv_data != RECORD_CHUNK) {
            record->data = arena_copy(&file->arena, value.mv_data, value.mv_size);
        }
    }
    return file->arena.failed ? ENOMEM : 0;
}

static cairn_status read_tree(struct sealed_file *file, cairn_error *error) {
    MDB_env *env = NULL;
    MDB_txn *txn = NULL;
    MDB_cursor *cursor = NULL;
    MDB_dbi dbi = 0;
    MDB_stat stat;
    unsigned flags = MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK | MDB_NORDAHEAD;
    int code = mdb_env_create(&env);
    if (code == 0) code = mdb_env_set_mapsize(env, file->seal.length);
    if (code == 0) code = mdb_env_open(env, volume_local_path(file->source), flags, 0);
    if (code == 0) code = mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
    if (code == 0) code = mdb_dbi_open(txn, NULL, 0, &dbi);
    if (code == 0) code = mdb_stat(txn, dbi, &stat);
    if (code == 0) code = mdb_cursor_open(txn, dbi, &cursor);
    if (code == 0) code = copy_records(file, cursor, stat.ms_entries);
    if (cursor != NULL) mdb_cursor_close(cursor);
    if (txn != NULL) mdb_txn_abort(txn);
    if (env != NULL) mdb_env_close(env);
    if (code == 0) return CAIRN_OK;
    if (code > 0 && code != EIO) return fail_system(error, code, "cannot read %s", file->path);
    return fail(error, CAIRN_DAMAGED, "%s is damaged: %s", file->path, mdb_strerror(code));
}

static cairn_status load_records(struct sealed_file *file, struct file_label expected,
                                 cairn_error *error) {
    file->path = arena_string(&file->arena, volume_file_name(file->source));
    if (file->path == NULL) return fail_memory(error);
    cairn_status status = seal_read(&file->seal, &file->arena, file->source, error);
    if (status == CAIRN_OK) status = check_label(file, expected, error);
    if (status == CAIRN_OK) status = check_tree(file, error);
    if (status == CAIRN_OK) status = read_tree(file, error);
    /* Threads take chunks in turn, so the kernel's readahead has to keep ahead of several. */
    if (status == CAIRN_OK && file->seal.chunk_count > 1)
        volume_hint(file->source, HINT_SEQUENTIAL, 0, 0);
    return status;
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

void sealed_stop_readahead(const struct sealed_file *file) {
    volume_hint(file->source, HINT_RANDOM, 0, 0);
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

/* LMDB's order. */
static int compare_key(const void *wanted, const void *item) {
    const struct key *key = wanted;
    const struct record *record = item;
    int order = memcmp(key->bytes, record->key, min_u64(key->size, record->key_size));
    return order != 0 ? order : compare_u64(key->size, record->key_size);
}

const struct record *sealed_find(const struct sealed_file *file, const struct key *key) {
    return bsearch(key, file->records, file->count, sizeof *file->records, compare_key);
}

/* Each step is hashed while it is still in the core's own cache, which is too small for a whole
 * chunk and the pages that it was copied from. */
static cairn_status read_record(const struct volume_file *source, const struct record *record,
                                uint8_t *data, struct hash *hash, cairn_error *error) {
    enum { STEP = 256 << 10 };
    if (hash == NULL) return volume_read(source, record->offset, data, record->size, error);
    struct hasher hasher;
    hasher_begin(&hasher);
    for (size_t done = 0; done < record->size; done += STEP) {
        size_t size = min_u64(STEP, record->size - done);
        cairn_status status = volume_read(source, record->offset + done, data + done, size, error);
        if (status != CAIRN_OK) return status;
        hasher_add(&hasher, data + done, size);
    }
    *hash = hasher_end(&hasher);
    return CAIRN_OK;
}

cairn_status sealed_read(const struct sealed_file *file, const struct record *record, void *data,
                         struct hash *hash, cairn_error *error) {
    if (file->source != NULL) return read_record(file->source, record, data, hash, error);
    struct volume_file *source = NULL;
    cairn_status status = file_open(file->volume, file->id, &source, error);
    if (status == CAIRN_NOT_FOUND) status = error->status = CAIRN_DAMAGED;
    if (status == CAIRN_OK) status = read_record(source, record, data, hash, error);
    volume_close_file(source);
    return status;
}

void sealed_evict(const struct sealed_file *file, const struct record *record) {
    enum { WORTH_A_CALL = 64 << 10 };
    if (file->source == NULL || record->size < WORTH_A_CALL) return;
    /* The kernel keeps what is covered only in part, and a record this large owns its pages. */
    uint64_t first = record->offset - record->offset % file->seal.page_size;
    uint64_t end = round_up(record->offset + record->size, file->seal.page_size);
    volume_hint(file->source, HINT_EVICT, first, end - first);
}
