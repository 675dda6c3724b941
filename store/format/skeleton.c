#include "format/skeleton.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>

#include "volume/memory_file.h"

/* The tree refers to a large value by its page number. A placeholder has the same size, so that
 * replacing it never splits a page. */
enum { PLACEHOLDER_SIZE = sizeof(size_t) };

enum { META_PAGES = 2 };

struct skeleton {
    struct memory_file file;
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi dbi;
    uint8_t *lmdb_map; /* LMDB's own mapping of the file, once it has been located. */
};

const char *skeleton_strerror(int code) {
    return mdb_strerror(code);
}

uint32_t skeleton_lmdb_version(void) {
    int major = 0;
    int minor = 0;
    (void)mdb_version(&major, &minor, NULL);
    return (uint32_t)(major * 1000 + minor);
}

int skeleton_new(uint64_t size, struct skeleton **skeleton) {
    *skeleton = calloc(1, sizeof **skeleton);
    return *skeleton != NULL ? memory_file_open(&(*skeleton)->file, size) : ENOMEM;
}

void skeleton_free(struct skeleton *skeleton) {
    if (skeleton == NULL) return;
    if (skeleton->txn != NULL) mdb_txn_abort(skeleton->txn);
    if (skeleton->env != NULL) mdb_env_close(skeleton->env);
    memory_file_close(&skeleton->file);
    free(skeleton);
}

uint8_t *skeleton_bytes(const struct skeleton *skeleton) {
    return skeleton->file.bytes;
}

static int open_environment(struct skeleton *skeleton, unsigned flags) {
    int fd = -1;
    int code = mdb_env_create(&skeleton->env);
    if (code == 0) code = mdb_env_set_mapsize(skeleton->env, skeleton->file.size);
    if (code == 0) {
        code = mdb_env_open(skeleton->env, memory_file_path(&skeleton->file).text,
                            flags | MDB_NOSUBDIR | MDB_NOLOCK, 0600);
    }
    if (code == 0) code = mdb_env_get_fd(skeleton->env, &fd);
    return code == 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) != 0 ? errno : code;
}

static int begin_transaction(struct skeleton *skeleton, unsigned flags) {
    int code = mdb_txn_begin(skeleton->env, NULL, flags, &skeleton->txn);
    return code == 0 ? mdb_dbi_open(skeleton->txn, NULL, 0, &skeleton->dbi) : code;
}

static int list_records(struct skeleton *skeleton, uint64_t anchor, struct record *records,
                        size_t count) {
    MDB_cursor *cursor = NULL;
    int code = mdb_cursor_open(skeleton->txn, skeleton->dbi, &cursor);
    uintptr_t map = 0;
    for (size_t i = 0; i < count && code == 0; i++) {
        MDB_val key;
        MDB_val value;
        code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT);
        if (code != 0) break;
        if (i == 0) map = (uintptr_t)key.mv_data - anchor;
        uint64_t offset = (uintptr_t)value.mv_data - map;
        records[i] = (struct record){.key = skeleton->file.bytes + ((uintptr_t)key.mv_data - map),
                                     .data = skeleton->file.bytes + offset,
                                     .offset = offset,
                                     .size = (uint32_t)value.mv_size,
                                     .key_size = (uint32_t)key.mv_size};
    }
    if (cursor != NULL) mdb_cursor_close(cursor);
    return code;
}

int skeleton_list(struct skeleton *skeleton, uint64_t anchor, struct arena *arena,
                  struct record **records, size_t *count) {
    MDB_stat stat;
    int code = skeleton->env == NULL ? open_environment(skeleton, MDB_RDONLY) : 0;
    if (code == 0 && skeleton->txn == NULL) code = begin_transaction(skeleton, MDB_RDONLY);
    if (code == 0) code = mdb_stat(skeleton->txn, skeleton->dbi, &stat);
    if (code != 0) return code;
    *records = arena_new(arena, struct record, stat.ms_entries);
    code = *records != NULL ? list_records(skeleton, anchor, *records, stat.ms_entries) : ENOMEM;
    *count = code == 0 ? stat.ms_entries : 0;
    return code;
}

/* ---- Building -------------------------------------------------------------------------------- */

/* What begins each of LMDB's pages. */
struct page_header {
    size_t number;
    uint16_t unused;
    uint16_t flags;
    uint32_t overflow_pages;
};

void overflow_frame(uint8_t *pages, uint64_t offset, size_t value_size) {
    enum { P_OVERFLOW = 4 };
    size_t size = overflow_size(value_size);
    struct page_header header = {offset / SKELETON_PAGE, .flags = P_OVERFLOW,
                                 .overflow_pages = (uint32_t)(size / SKELETON_PAGE)};
    memcpy(pages, &header, OVERFLOW_HEADER);
    memset(pages + OVERFLOW_HEADER + value_size, 0, size - OVERFLOW_HEADER - value_size);
}

/* LMDB gives a new database the machine's page size, but keeps that of one that exists. With the
 * large pages of some Arm servers, every small file and every delta would be eight times as large.
 * So the file begins as an empty database: MDB_meta, twice. */
static void write_meta_pages(uint8_t *file) {
    enum { P_META = 8, DATA_VERSION = 1 };
    struct tree {
        uint32_t page_size;
        uint16_t flags, depth;
        size_t branch_pages, leaf_pages, overflow_pages, entries, root;
    };
    struct {
        struct page_header header;
        uint32_t magic, version;
        size_t address, map_size;
        struct tree free_pages, main;
        size_t last_page, transaction;
    } meta = {.header.flags = P_META,
              .magic = 0xBEEFC0DE,
              .version = DATA_VERSION,
              .free_pages = {SKELETON_PAGE, MDB_NOSUBDIR | MDB_INTEGERKEY, .root = SIZE_MAX},
              .main.root = SIZE_MAX,
              .last_page = META_PAGES - 1};
    for (; meta.header.number < META_PAGES; meta.header.number++)
        memcpy(file + meta.header.number * SKELETON_PAGE, &meta, sizeof meta);
}

int skeleton_begin(uint64_t capacity, struct skeleton **skeleton) {
    capacity = min_u64(capacity, memory_file_largest());
    capacity -= capacity % SKELETON_PAGE;
    int code = skeleton_new(max_u64(capacity, (uint64_t)META_PAGES * SKELETON_PAGE), skeleton);
    if (code == 0) write_meta_pages(skeleton_bytes(*skeleton));
    if (code == 0) code = open_environment(*skeleton, MDB_WRITEMAP | MDB_NOSYNC);
    return code == 0 ? begin_transaction(*skeleton, 0) : code;
}

/* LMDB does not tell where its mapping lies, but each page of the tree begins with its number. */
static int find_first_key(struct skeleton *skeleton, uint64_t *offset) {
    MDB_cursor *cursor = NULL;
    MDB_val key;
    int code = mdb_cursor_open(skeleton->txn, skeleton->dbi, &cursor);
    if (code == 0) code = mdb_cursor_get(cursor, &key, NULL, MDB_FIRST);
    if (cursor != NULL) mdb_cursor_close(cursor);
    if (code != 0) return code;
    size_t within_page = (uintptr_t)key.mv_data % SKELETON_PAGE;
    size_t page_number = 0;
    memcpy(&page_number, (uint8_t *)key.mv_data - within_page, sizeof page_number);
    *offset = page_number * SKELETON_PAGE + within_page;
    skeleton->lmdb_map = (uint8_t *)key.mv_data - *offset;
    return 0;
}

static int put(struct skeleton *skeleton, const struct record *record, MDB_val *value,
               unsigned flags) {
    MDB_val key = {record->key_size, (void *)record->key};
    int code = mdb_put(skeleton->txn, skeleton->dbi, &key, value, flags);
    /* The capacity is ample unless the limit on the size of files has reduced it. */
    return code == MDB_MAP_FULL ? EFBIG : code;
}

/* Appending leaves full pages where inserting leaves half-full ones, but only works for a last key.
 */
int skeleton_put(struct skeleton *skeleton, const struct record *record) {
    MDB_val value = {record->size, (void *)record->data};
    int code = put(skeleton, record, &value, MDB_APPEND);
    return code == MDB_KEYEXIST ? put(skeleton, record, &value, MDB_NOOVERWRITE) : code;
}

int skeleton_add_placeholder(struct skeleton *skeleton, const struct key *key, uint64_t *end) {
    static const uint8_t placeholder[PLACEHOLDER_SIZE];
    struct record record = {key->bytes, placeholder, 0, PLACEHOLDER_SIZE, (uint32_t)key->size};
    int code = skeleton_put(skeleton, &record);
    if (code == 0 && skeleton->lmdb_map == NULL) {
        code = find_first_key(skeleton, &record.offset);
        if (code == 0) memory_file_keep_sparse(skeleton->lmdb_map, skeleton->file.size);
    }
    MDB_stat stat;
    if (code == 0) code = mdb_stat(skeleton->txn, skeleton->dbi, &stat);
    if (code == 0) *end = (META_PAGES + stat.ms_branch_pages + stat.ms_leaf_pages) * stat.ms_psize;
    return code;
}

int skeleton_reserve(struct skeleton *skeleton, const struct record *record) {
    MDB_val value = {record->size, NULL};
    int code = put(skeleton, record, &value, MDB_RESERVE);
    if (code != 0) return code;
    return (uintptr_t)value.mv_data - (uintptr_t)skeleton->lmdb_map == record->offset ? 0 : EPROTO;
}

/* The cursor is positioned anew after each deletion. Releases of LMDB differ in where a deletion
 * leaves it. */
int skeleton_drop_placeholders(struct skeleton *skeleton) {
    MDB_cursor *cursor = NULL;
    MDB_val key;
    MDB_val value;
    uint8_t deleted[LONGEST_KEY];
    int code = mdb_cursor_open(skeleton->txn, skeleton->dbi, &cursor);
    for (MDB_cursor_op step = MDB_FIRST; code == 0;) {
        code = mdb_cursor_get(cursor, &key, &value, step);
        step = MDB_NEXT;
        if (code != 0 || value.mv_size != PLACEHOLDER_SIZE) continue;
        key.mv_data = memcpy(deleted, key.mv_data, key.mv_size);
        code = mdb_cursor_del(cursor, 0);
        step = MDB_SET_RANGE;
    }
    if (cursor != NULL) mdb_cursor_close(cursor);
    return code == MDB_NOTFOUND ? 0 : code;
}

int skeleton_commit(struct skeleton *skeleton, uint64_t *length, uint64_t *anchor) {
    MDB_envinfo info;
    int code = mdb_txn_commit(skeleton->txn);
    skeleton->txn = NULL;
    if (code == 0) code = mdb_env_info(skeleton->env, &info);
    if (code == 0) *length = (info.me_last_pgno + 1) * SKELETON_PAGE;
    if (code == 0) code = begin_transaction(skeleton, MDB_RDONLY);
    return code == 0 ? find_first_key(skeleton, anchor) : code;
}
