#include "format/sealed_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>

#include "base/numbers.h"

/* A transaction keeps its values on the heap until it commits. One of about a chunk gets the same
 * memory from malloc() every time, still in cache, where a larger one faults in fresh pages. */
enum { TRANSACTION_BYTES = 512 << 10, WRITEBACK_BYTES = 8 << 20 };

struct sealed_writer {
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi dbi;
    struct volume *volume;
    struct volume_file *draft;
    struct seal seal;
    size_t uncommitted;
    uint64_t written_back;
};

static cairn_status check_lmdb(const struct sealed_writer *writer, int code, cairn_error *error) {
    enum { NEARLY_NOTHING = 4 << 20 };
    if (code == 0) return CAIRN_OK;
    /* LMDB reports a short write as EIO. */
    if (code == EIO && volume_free_space(writer->volume) < NEARLY_NOTHING) code = ENOSPC;
    const char *name = volume_file_name(writer->draft);
    if (code > 0) return fail_system(error, code, "cannot write %s", name);
    return fail(error, CAIRN_IO, "cannot write %s: %s", name, mdb_strerror(code));
}

static int open_environment(struct sealed_writer *writer, uint64_t bytes, uint64_t records) {
    enum { RECORD_OVERHEAD = 2 << 10, BASE = 16 << 20 };
    /* A value that just misses a page doubles; the map costs only address space. */
    size_t capacity = round_up(3 * bytes + records * RECORD_OVERHEAD + BASE, 1 << 20);
    int code = mdb_env_create(&writer->env);
    if (code == 0) code = mdb_env_set_mapsize(writer->env, capacity);
    if (code == 0) {
        unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC | MDB_NORDAHEAD;
        code = mdb_env_open(writer->env, volume_local_path(writer->draft), flags, 0666);
    }
    int fd = -1;
    if (code == 0) code = mdb_env_get_fd(writer->env, &fd);
    if (code == 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) code = errno;
    return code;
}

cairn_status sealed_create(struct volume *volume, struct file_label label, uint64_t bytes,
                           uint64_t records, struct sealed_writer **writer, cairn_error *error) {
    struct sealed_writer *made = *writer = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->volume = volume;
    cairn_status status =
        volume_begin_draft(volume, file_name(label.file).text, &made->draft, error);
    if (status != CAIRN_OK) return status;
    MDB_stat stat;
    int code = open_environment(made, bytes, records);
    if (code == 0) code = mdb_env_stat(made->env, &stat);
    if (code == 0) made->seal = seal_new(label, stat.ms_psize);
    return check_lmdb(made, code, error);
}

static int begin(struct sealed_writer *writer, unsigned flags) {
    int code = mdb_txn_begin(writer->env, NULL, flags, &writer->txn);
    return code == 0 ? mdb_dbi_open(writer->txn, NULL, 0, &writer->dbi) : code;
}

static int commit(struct sealed_writer *writer) {
    int code = mdb_txn_commit(writer->txn);
    writer->txn = NULL;
    writer->uncommitted = 0;
    MDB_envinfo info;
    if (code == 0) code = mdb_env_info(writer->env, &info);
    if (code != 0) return code;
    writer->seal.length = (info.me_last_pgno + 1) * writer->seal.page_size;
    uint64_t waiting = writer->seal.length - writer->written_back;
    if (waiting >= WRITEBACK_BYTES) {
        waiting -= waiting % WRITEBACK_BYTES;
        volume_hint(writer->draft, HINT_WRITE_BACK, writer->written_back, waiting);
        writer->written_back += waiting;
    }
    return 0;
}

cairn_status sealed_put(struct sealed_writer *writer, const struct key *key, const void *data,
                        size_t size, cairn_error *error) {
    MDB_val name = {key->size, (void *)key->bytes};
    MDB_val value = {size, (void *)data};
    int code = writer->txn == NULL ? begin(writer, 0) : 0;
    if (code == 0) code = mdb_put(writer->txn, writer->dbi, &name, &value, MDB_NOOVERWRITE);
    writer->uncommitted += key->size + size;
    if (code == 0 && writer->uncommitted >= TRANSACTION_BYTES) code = commit(writer);
    return check_lmdb(writer, code, error);
}

static int compare_extents(const void *a, const void *b) {
    return compare_u64(((const struct extent *)a)->offset, ((const struct extent *)b)->offset);
}

/* LMDB does not tell where its map lies, but every page begins with its own number. */
static uint64_t offset_of_key(const uint8_t *key, uint32_t page_size) {
    size_t within = (uintptr_t)key % page_size;
    size_t page = 0;
    memcpy(&page, key - within, sizeof page);
    return page * page_size + within;
}

/* Find the anchor, and the chunks that have pages of their own. */
static int find_extents(struct sealed_writer *writer, struct buffer *extents) {
    struct seal *seal = &writer->seal;
    MDB_cursor *cursor = NULL;
    MDB_val key;
    MDB_val value;
    int code = begin(writer, MDB_RDONLY);
    if (code == 0) code = mdb_cursor_open(writer->txn, writer->dbi, &cursor);
    if (code == 0) code = mdb_cursor_get(cursor, &key, &value, MDB_FIRST);
    if (code == 0) seal->anchor = offset_of_key(key.mv_data, seal->page_size);
    uintptr_t map = code == 0 ? (uintptr_t)key.mv_data - seal->anchor : 0;
    for (; code == 0; code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) {
        struct extent extent = {(uintptr_t)value.mv_data - map, value.mv_size};
        uint64_t key_page = ((uintptr_t)key.mv_data - map) / seal->page_size;
        if (*(uint8_t *)key.mv_data == RECORD_CHUNK &&
            extent.offset / seal->page_size != key_page) {
            put_bytes(extents, &extent, sizeof extent);
        }
    }
    if (cursor != NULL) mdb_cursor_close(cursor);
    if (extents->failed) return ENOMEM;
    seal->chunks = buffer_items(extents, struct extent);
    seal->chunk_count = buffer_count(extents, struct extent);
    sort(seal->chunks, seal->chunk_count, sizeof *seal->chunks, compare_extents);
    return code == MDB_NOTFOUND ? 0 : code;
}

/* LMDB counts pages at the end that it took, freed and never wrote, so the file can be shorter. */
static cairn_status pad_to_length(struct sealed_writer *writer, cairn_error *error) {
    uint64_t size = 0;
    cairn_status status = volume_file_size(writer->draft, &size, error);
    if (status != CAIRN_OK || size >= writer->seal.length) return status;
    return volume_write(writer->draft, writer->seal.length - 1, "", 1, error);
}

cairn_status sealed_finish(struct sealed_writer *writer, struct volume_file **draft, uint64_t *size,
                           cairn_error *error) {
    struct seal *seal = &writer->seal;
    struct buffer extents = {0};
    struct buffer trailer = {0};
    cairn_status status = check_lmdb(writer, writer->txn != NULL ? commit(writer) : 0, error);
    if (status == CAIRN_OK) status = pad_to_length(writer, error);
    if (status == CAIRN_OK) status = check_lmdb(writer, find_extents(writer, &extents), error);
    if (status == CAIRN_OK) status = seal_hash_tree(seal, writer->draft, &seal->tree, error);
    if (status == CAIRN_OK) status = seal_hash_slack(seal, writer->draft, &seal->slack, error);
    if (status == CAIRN_OK) seal_encode(&trailer, seal);
    if (status == CAIRN_OK) status = buffer_status(&trailer, error);
    if (status == CAIRN_OK)
        status = volume_write(writer->draft, seal->length, trailer.data, trailer.size, error);
    if (status == CAIRN_OK) status = volume_flush(writer->draft, error);
    /* A draft that cannot be read back is a failed write, not damage to stored data. */
    if (status == CAIRN_DAMAGED) status = error->status = CAIRN_IO;
    if (status == CAIRN_OK) {
        *size = seal->length + trailer.size;
        *draft = writer->draft;
        writer->draft = NULL;
    }
    buffer_free(&trailer);
    buffer_free(&extents);
    return status;
}

void sealed_writer_free(struct sealed_writer *writer) {
    if (writer == NULL) return;
    if (writer->txn != NULL) mdb_txn_abort(writer->txn);
    if (writer->env != NULL) mdb_env_close(writer->env);
    volume_close_file(writer->draft);
    free(writer);
}
