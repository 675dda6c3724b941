#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"
#include "format/sealed_reader.h"
#include "volume/io.h"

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
    int code = seal_hash_tree(&file->seal, file->fd, &tree);
    if (code != 0) return fail_read(error, code, file->path);
    if (hash_equal(tree, file->seal.tree)) return CAIRN_OK;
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

static int read_tree(struct sealed_file *file, const char *path) {
    MDB_env *env = NULL;
    MDB_txn *txn = NULL;
    MDB_cursor *cursor = NULL;
    MDB_dbi dbi = 0;
    MDB_stat stat;
    unsigned flags = MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK | MDB_NORDAHEAD;
    int code = mdb_env_create(&env);
    if (code == 0) code = mdb_env_set_mapsize(env, file->seal.length);
    if (code == 0) code = mdb_env_open(env, path, flags, 0);
    if (code == 0) code = mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
    if (code == 0) code = mdb_dbi_open(txn, NULL, 0, &dbi);
    if (code == 0) code = mdb_stat(txn, dbi, &stat);
    if (code == 0) code = mdb_cursor_open(txn, dbi, &cursor);
    if (code == 0) code = copy_records(file, cursor, stat.ms_entries);
    if (cursor != NULL) mdb_cursor_close(cursor);
    if (txn != NULL) mdb_txn_abort(txn);
    if (env != NULL) mdb_env_close(env);
    return code;
}

/* LMDB opens by name, and a writer may rename a new catalog over the one that was checked. The
 * descriptor's own name cannot change; without /proc, the file's must do. */
static cairn_status read_checked_tree(struct sealed_file *file, cairn_error *error) {
    char own_name[32];
    (void)snprintf(own_name, sizeof own_name, "/proc/self/fd/%d", file->fd);
    int code = read_tree(file, own_name);
    if (code == ENOENT) code = read_tree(file, file->path);
    if (code > 0) return fail_read(error, code, file->path);
    if (code == 0) return CAIRN_OK;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: %s", file->path, mdb_strerror(code));
}

cairn_status sealed_open(struct sealed_file *file, const char *path, struct file_label expected,
                         cairn_error *error) {
    *file = (struct sealed_file){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file->fd < 0 && errno == ENOENT) return fail(error, CAIRN_NOT_FOUND, "%s is missing", path);
    if (file->fd < 0) return fail_read(error, errno, path);
    file->path = arena_string(&file->arena, path);
    if (file->path == NULL) return fail_memory(error);
    cairn_status status = seal_read(&file->seal, &file->arena, file->fd, path, error);
    if (status == CAIRN_OK) status = check_label(file, expected, error);
    if (status == CAIRN_OK) status = check_tree(file, error);
    if (status == CAIRN_OK) status = read_checked_tree(file, error);
    /* Threads take chunks in turn, so the kernel's readahead has to keep ahead of several. */
    if (status == CAIRN_OK && file->seal.chunk_count > 1) {
        (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    }
    return status;
}

void sealed_stop_readahead(const struct sealed_file *file) {
    (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
}

void sealed_close_descriptor(struct sealed_file *file) {
    if (file->fd >= 0) (void)close(file->fd);
    file->fd = -1;
}

void sealed_close(struct sealed_file *file) {
    sealed_close_descriptor(file);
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

/* In steps, each hashed while it is still in the core's own cache, which a whole chunk and its
 * source overflow. */
static int read_record(int fd, const struct record *record, uint8_t *data, struct hash *hash) {
    enum { STEP = 256 << 10 };
    if (hash == NULL) return read_at(fd, data, record->size, record->offset);
    struct hasher hasher;
    hasher_begin(&hasher);
    for (size_t done = 0; done < record->size; done += STEP) {
        size_t size = min_u64(STEP, record->size - done);
        int code = read_at(fd, data + done, size, record->offset + done);
        if (code != 0) return code;
        hasher_add(&hasher, data + done, size);
    }
    *hash = hasher_end(&hasher);
    return 0;
}

cairn_status sealed_read(const struct sealed_file *file, const struct record *record, void *data,
                         struct hash *hash, cairn_error *error) {
    int fd = file->fd >= 0 ? file->fd : open(file->path, O_RDONLY | O_CLOEXEC);
    int code = fd >= 0 ? read_record(fd, record, data, hash) : errno;
    if (fd >= 0 && fd != file->fd) (void)close(fd);
    return code == 0 ? CAIRN_OK : fail_read(error, code, file->path);
}

void sealed_evict(const struct sealed_file *file, const struct record *record) {
    enum { WORTH_A_CALL = 64 << 10 };
    if (file->fd < 0 || record->size < WORTH_A_CALL) return;
    /* The kernel keeps what is covered only in part, and a record this large owns its pages. */
    uint64_t first = record->offset - record->offset % file->seal.page_size;
    uint64_t end = round_up(record->offset + record->size, file->seal.page_size);
    (void)posix_fadvise(file->fd, (off_t)first, (off_t)(end - first), POSIX_FADV_DONTNEED);
}
