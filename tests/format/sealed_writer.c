/* Sealed files of random records, read back by stock LMDB and by Cairn's own reader. */
#include "format/sealed_writer.h"

#include <lmdb.h>
#include <stdio.h>

#include "base/workers.h"
#include "format/file_check.h"
#include "format/segment.h"

#undef fail /* cmocka has one too. */
#include "support/files.h"
#include "support/support.h"

static const struct file_label label = {{1, 2}, {3, 0, FILE_SEGMENT}};

/* What becomes of the chunks of one file. Everything about a chunk follows from the seed. */
struct plan {
    uint64_t seed;
    size_t count;
    size_t largest;
    unsigned percent_left_out;
    struct sealed_writer *writer;
};

static uint64_t number_for(const struct plan *plan, size_t chunk, uint64_t purpose) {
    return test_mix(test_mix(plan->seed + purpose) + chunk);
}

static struct key key_of(const struct plan *plan, size_t chunk, enum record_kind kind) {
    struct key key = {.size = 32 + number_for(plan, chunk, 1) % 200};
    (void)snprintf((char *)key.bytes, key.size, "%c%04x.%zu", kind,
                   (unsigned)(number_for(plan, chunk, 2) % 0x10000), chunk);
    return key;
}

static size_t announced_size(const struct plan *plan, size_t chunk) {
    static const size_t edges[] = {1, 8, 2030, 2047, 2048, 4080, 4081, CHUNK_SIZE};
    uint64_t number = number_for(plan, chunk, 3);
    size_t size = number % 2 ? edges[number / 2 % COUNT(edges)] : 1 + number / 2 % plan->largest;
    return min_u64(size, plan->largest);
}

/* 0 for a chunk that is left out, as an unchanged one is. Some shrink, as compressed ones do. */
static size_t size_of(const struct plan *plan, size_t chunk) {
    if (chunk > 0 && number_for(plan, chunk, 4) % 100 < plan->percent_left_out) return 0;
    uint64_t number = number_for(plan, chunk, 5);
    size_t size = announced_size(plan, chunk);
    return number % 4 ? size : 1 + number / 4 % size;
}

static uint8_t *content_of(const struct plan *plan, size_t chunk) {
    uint8_t *bytes = test_alloc(size_of(plan, chunk) + 1);
    for (size_t i = 0, size = size_of(plan, chunk); i < size; i++)
        bytes[i] = (uint8_t)(1 + chunk + i * 7 + i / 251);
    return bytes;
}

static cairn_status add_chunk(void *context, unsigned worker, size_t chunk, cairn_error *error) {
    const struct plan *plan = context;
    (void)worker;
    size_t size = size_of(plan, chunk);
    if (size == 0) return CAIRN_OK;
    struct sealed_batch batch = {.pages = aligned_alloc(VOLUME_BLOCK, sealed_batch_space(size))};
    struct key key = key_of(plan, chunk, RECORD_CHUNK);
    uint8_t *content = content_of(plan, chunk);
    memset(batch.pages, 0xaa, sealed_batch_space(size));
    sealed_batch_add(&batch, &key, content, size);
    cairn_status status = sealed_batch_write(plan->writer, &batch, error);
    free(content);
    free(batch.pages);
    sealed_batch_free(&batch);
    return status;
}

static void add_metadata(test_rank *me, const struct plan *plan, size_t chunk) {
    uint8_t *content = content_of(plan, chunk);
    struct hash hash = hash_bytes(content, size_of(plan, chunk));
    struct chunk_metadata metadata = {hash, hash, (uint32_t)size_of(plan, chunk),
                                      .home = label.file};
    struct buffer bytes = {0};
    struct key key = key_of(plan, chunk, RECORD_METADATA);
    chunk_metadata_encode(&bytes, &metadata);
    CHECK_OK(me, sealed_put(plan->writer, &key, bytes.data, bytes.size, &me->error));
    buffer_free(&bytes);
    free(content);
}

static void write_file(test_rank *me, struct volume *volume, struct plan *plan) {
    CHECK_OK(me, sealed_create(volume, label, plan->count * plan->largest, 2 * plan->count,
                               &plan->writer, &me->error));
    for (size_t i = 0; i < plan->count; i++) {
        struct key key = key_of(plan, i, RECORD_CHUNK);
        CHECK_OK(me, sealed_announce(plan->writer, &key, announced_size(plan, i), &me->error));
    }
    CHECK_OK(me, work_run(&(struct work){plan->count, 2, plan, add_chunk, 4}, &me->error));
    for (size_t i = 0; i < plan->count; i++) add_metadata(me, plan, i);
    struct volume_file *draft = NULL;
    uint64_t size = 0;
    CHECK_OK(me, sealed_finish(plan->writer, &draft, &size, &me->error));
    CHECK_OK(me, volume_publish(draft, PUBLISH_REPLACE, &me->error));
    volume_close_file(draft);
    sealed_writer_free(plan->writer);
    CHECK_EQUAL(test_tree_bytes(file_name(label.file).text), size);
}

/* The directory must list what LMDB lists, and its offsets must lead to the same bytes. */
static void check_with_lmdb(const struct plan *plan, const struct sealed_file *file) {
    MDB_env *env = NULL;
    MDB_txn *txn = NULL;
    MDB_dbi dbi = 0;
    MDB_stat stat;
    char *whole = test_read_file(file->path, NULL);
    CHECK_EQUAL(mdb_env_create(&env), 0);
    CHECK_EQUAL(mdb_env_open(env, file->path, MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK, 0), 0);
    CHECK_EQUAL(mdb_txn_begin(env, NULL, MDB_RDONLY, &txn), 0);
    CHECK_EQUAL(mdb_dbi_open(txn, NULL, 0, &dbi), 0);
    size_t records = plan->count;
    for (size_t i = 0; i < plan->count; i++) {
        struct key key = key_of(plan, i, RECORD_CHUNK);
        size_t size = size_of(plan, i);
        MDB_val value;
        CHECK_EQUAL(mdb_get(txn, dbi, &(MDB_val){key.size, key.bytes}, &value),
                    size > 0 ? 0 : MDB_NOTFOUND);
        const struct record *record = sealed_find(file, &key);
        CHECK((record != NULL) == (size > 0));
        if (record == NULL) continue;
        uint8_t *content = content_of(plan, i);
        CHECK(value.mv_size == size && memcmp(value.mv_data, content, size) == 0);
        CHECK(record->size == size && memcmp(whole + record->offset, content, size) == 0);
        free(content);
        records++;
    }
    CHECK_EQUAL(mdb_stat(txn, dbi, &stat), 0);
    CHECK_EQUAL(stat.ms_entries, records);
    CHECK_EQUAL(file->seal.record_count, records);
    mdb_txn_abort(txn);
    mdb_env_close(env);
    free(whole);
}

static cairn_status check_file(test_rank *me, const struct volume *volume) {
    return file_check(volume, label, &(struct file_check){.threads = 2}, &me->error);
}

static void stock_lmdb_reads_what_threads_wrote(test_rank *me) {
    struct plan plans[] = {
        {1, 1, CHUNK_SIZE, .percent_left_out = 0}, {2, 40, CHUNK_SIZE, .percent_left_out = 10},
        {3, 2000, 6000, .percent_left_out = 0},    {4, 2000, 6000, .percent_left_out = 50},
        {5, 8000, 6000, .percent_left_out = 100},  {6, 500, 100, .percent_left_out = 0}};
    struct volume *volume = NULL;
    CHECK_OK(me, volume_open(".", &volume, &me->error));
    for (struct plan *plan = plans; plan < plans + COUNT(plans); plan++) {
        plan->seed += 100 * test_seed(0);
        test_context("seed %llu", (unsigned long long)plan->seed);
        write_file(me, volume, plan);
        struct sealed_file file;
        CHECK_OK(me, sealed_open(&file, volume, label, &me->error));
        check_with_lmdb(plan, &file);
        /* A bucket relies on this: only the first and the last range of the tree come late. */
        for (size_t i = 1; i < file.seal.chunk_count; i++)
            CHECK_EQUAL(seal_tree_range(&file.seal, i).size, 0);
        sealed_close(&file);
        CHECK_OK(me, check_file(me, volume));
    }
    volume_close(volume);
}

static void a_check_finds_a_flipped_bit_anywhere(test_rank *me) {
    struct volume *volume = NULL;
    struct file_name name = file_name(label.file);
    CHECK_OK(me, volume_open(".", &volume, &me->error));
    write_file(me, volume, &(struct plan){7, 8, 6000, .percent_left_out = 20});
    uint64_t size = test_tree_bytes(name.text);
    /* Each page's header, and a sample of the other bytes. */
    for (uint64_t at = 0; at < size; at += at % 4096 < 16 ? 1 : min_u64(97, 4096 - at % 4096)) {
        test_context("byte %llu", (unsigned long long)at);
        flip_bit(name.text, 8 * at + at % 8);
        CHECK_EQUAL(check_file(me, volume), CAIRN_DAMAGED);
        flip_bit(name.text, 8 * at + at % 8);
    }
    CHECK_OK(me, check_file(me, volume));
    volume_close(volume);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON_DISK(1, stock_lmdb_reads_what_threads_wrote),
        TEST_ON(1, a_check_finds_a_flipped_bit_anywhere),
    };
    return TEST_MAIN(tests, argc, argv);
}
