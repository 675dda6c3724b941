/* Storing only what changed: references and compression. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/support.h"

static uint64_t growth_by_saving(test_rank *me, uint64_t iteration) {
    uint64_t before = test_files_bytes(me);
    test_save_as_is(me, iteration);
    return test_files_bytes(me) - before;
}

static void check_loads_as_held(test_rank *me, const char *selector) {
    uint64_t hashes[2] = {0};
    for (int pass = 0; pass < 2; pass++) {
        if (pass) CHECK_OK(me, test_try_load(me, selector, NULL, NULL));
        for (size_t i = 0; i < me->state.count; i++) {
            const test_shard *shard = me->state.shards[i];
            hashes[pass] = test_hash(hashes[pass], shard->data, test_shard_bytes(shard));
        }
    }
    CHECK(hashes[0] == hashes[1]);
}

static void changing_one_percent_adds_at_most_two(test_rank *me) {
    for (int i = 0; i < 33; i++) {
        test_shard frozen =
            test_whole(test_format("frozen.%d", i).text, CAIRN_F32, SHAPE(768, 512));
        test_add(me, i % 2 ? frozen : test_split(frozen, 0, me->rank, me->ranks));
    }
    const test_shard *adapter =
        test_add_rows(me, test_whole("adapter", CAIRN_F32, SHAPE(256, 512)));
    test_open(me, NULL);
    test_save(me, 1);
    uint64_t full = test_files_bytes(me);

    for (uint64_t iteration = 2; iteration <= 4; iteration++) {
        if (iteration == 4) test_open(me, NULL);
        test_shard_fill(adapter, iteration);
        CHECK_BETWEEN(growth_by_saving(me, iteration), full / 110, full / 50);
    }
    check_loads_as_held(me, "4");
    LOAD(me, "1", 1);
}

static void one_changed_byte_costs_one_chunk(test_rank *me) {
    uint8_t *bytes = test_add(me, test_whole("w", CAIRN_U8, SHAPE(8 * MIB)))->data;
    for (cairn_reuse reuse = 0; reuse <= CAIRN_REUSE_NEVER; reuse++) {
        uint64_t chunks = reuse == CAIRN_REUSE_NEVER ? 8 : 1;
        test_open_node(me, (int)reuse, OPTIONS(cairn_options, .reuse = reuse));
        test_save(me, 1);
        bytes[5 * MIB - 1] ^= 1;
        CHECK_BETWEEN(growth_by_saving(me, 2), chunks * MIB, chunks * MIB + MIB / 4);
        CHECK_EQUAL(test_info(me).bytes_read >= 7 * MIB, reuse == CAIRN_REUSE_EQUAL_BYTES);
        check_loads_as_held(me, "2");
        LOAD(me, "1", 1);
    }
}

static test_file segment_besides(const char *other) {
    test_files files = test_list_files("node0");
    test_file found = {0};
    for (size_t i = 0; i < files.count; i++) {
        const char *path = files.items[i].path.text;
        if (strstr(path, ".chunks") && strcmp(path, other) != 0) found = files.items[i];
    }
    free(files.items);
    return found;
}

static uint64_t cached_bytes(const test_file *file, int advice) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t pages = (file->bytes + page - 1) / page;
    uint8_t *resident = test_alloc(pages);
    int fd = open(file->path.text, O_RDONLY);
    CHECK(fd >= 0 && posix_fadvise(fd, 0, 0, advice) == 0);
    void *map = mmap(NULL, file->bytes, PROT_READ, MAP_SHARED, fd, 0);
    CHECK(map != MAP_FAILED && mincore(map, file->bytes, resident) == 0);
    CHECK(munmap(map, file->bytes) == 0 && close(fd) == 0);
    uint64_t bytes = 0;
    for (size_t i = 0; i < pages; i++) bytes += (resident[i] & 1U) * page;
    free(resident);
    return bytes;
}

static void a_save_evicts_from_the_cache_the_chunks_that_it_replaces(test_rank *me) {
    if (TEST_IS_EMULATED) test_skip("an emulator does not tell which pages are cached");
    test_open(me, NULL);
    test_add(me, test_whole("w", CAIRN_U8, SHAPE(16 * MIB)));
    test_save(me, 1);
    test_file first = segment_besides("");
    test_save(me, 2);
    test_file second = segment_besides(first.path.text);
    if (cached_bytes(&second, POSIX_FADV_DONTNEED) > MIB) test_skip("this cache takes no advice");
    CHECK_BETWEEN(cached_bytes(&first, POSIX_FADV_NORMAL), 0, 8 * MIB);
    LOAD(me, "1", 1);
}

/* Tensors change at very different rates, which strands unchanged chunks in old segments. */
static void a_long_run_holds_at_most_twice_its_live_data(test_rank *me) {
    enum { TENSORS = 32, SAVES = 200 };
    const uint64_t tensor_bytes = 256 * KIB;
    test_random random = {test_seed(3)};
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 2)));
    for (int i = 0; i < TENSORS; i++)
        test_add(me, test_whole(test_format("t%d", i).text, CAIRN_U8, SHAPE(tensor_bytes)));
    test_save(me, 1);

    uint64_t live = 0;
    for (uint64_t iteration = 2; iteration <= SAVES; iteration++) {
        live = TENSORS * tensor_bytes;
        for (uint64_t i = 0; i < TENSORS; i++) {
            if (test_random_below(&random, 1 + i * i / 8) != 0) continue;
            test_shard_fill(me->state.shards[i], iteration);
            live += tensor_bytes;
        }
        test_save_as_is(me, iteration);
    }
    CHECK_BETWEEN(test_files_bytes(me), live, 2 * live);
    check_loads_as_held(me, "latest");
}

static void references_outlive_the_version_that_wrote_them(test_rank *me) {
    test_shard frozen = test_whole("frozen", CAIRN_F32, SHAPE(1024, 512));
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 1)));
    test_add_rows(me, frozen);
    test_save(me, 1);
    for (uint64_t iteration = 2; iteration <= 4; iteration++) test_save_as_is(me, iteration);
    CHECK_STRING(test_log(me, NULL).text, "4 (3) (2) (1)");
    CHECK_BETWEEN(test_version(me, "4").stored_bytes, 0, 256 * KIB);

    if (!test_restart(me, 1)) return;
    test_open_node(me, 1, NULL);
    test_add(me, frozen);
    LOAD(me, "latest", 1);
}

/* Each save changes another tensor, so the last version lies in as many segments as there are. */
static void a_version_may_refer_to_more_segments_than_can_be_open(test_rank *me) {
    enum { TENSORS = 150, DESCRIPTORS = 100 };
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, usual.rlim_max}) == 0);
    test_open(me, OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_last = 1)));
    for (int i = 0; i < TENSORS; i++)
        test_add(me, test_whole(test_format("t%d", i).text, CAIRN_U8, SHAPE(4 * KIB)));
    for (uint64_t i = 0; i < TENSORS; i++) {
        test_shard_fill(me->state.shards[i], 1);
        test_save_as_is(me, i);
    }
    LOAD(me, "latest", 1);
    CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
}

/* Chunks keep their names and offsets here, and yet lie elsewhere in their tensors. */
static void a_new_sharding_or_dtype_inherits_nothing_wrong(test_rank *me) {
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(64, 64));
    cairn_listing *listing = NULL;
    test_open(me, NULL);
    for (int axis = 0; axis < 2; axis++) {
        test_state_reset(&me->state);
        test_shard_fill(test_add(me, test_split(w, axis, me->rank, me->ranks)), 1);
        test_save_as_is(me, 1);
        LOAD(me, "latest", 1);
    }

    /* The blank filler is a NaN only as a float. */
    for (int round = 0; round < 2; round++) {
        test_state_reset(&me->state);
        test_add_rows(me, test_whole("w", round ? CAIRN_F32 : CAIRN_I32, SHAPE(64, 64)));
        test_save_as_is(me, 2);
    }
    CHECK_OK(me, cairn_inspect(me->store, NULL, &listing, &me->error));
    CHECK_EQUAL(test_find(listing, "w")->statistics->nans, 64 * 64);
    cairn_free(listing);
}

/* Roughly normal, as trained weights are. */
static void fill_as_weights(const test_shard *shard) {
    test_random random = {shard->seed};
    for (size_t i = 0; i < test_shard_bytes(shard) / 2; i++) {
        uint64_t noise = test_random_next(&random);
        int sum = 0;
        for (int part = 0; part < 4; part++) sum += (int16_t)(noise >> 16 * part);
        float weight = (float)sum * 1e-6F;
        uint32_t bits = 0;
        memcpy(&bits, &weight, sizeof bits);
        ((uint16_t *)shard->data)[i] = (uint16_t)(bits >> 16);
    }
}

static void compression_shrinks_weights_and_is_off_by_default(test_rank *me) {
    const uint64_t bytes = 4 * MIB + 2;
    fill_as_weights(test_add(me, test_whole("w", CAIRN_BF16, SHAPE(bytes / 2))));
    test_open_at(me, "plain", NULL);
    test_save_as_is(me, 1);
    CHECK(test_version(me, "1").stored_bytes >= bytes);

    test_open_at(me, "compressed", OPTIONS(cairn_options, .compress = true));
    test_save_as_is(me, 1);
    CHECK_BETWEEN(test_version(me, "1").stored_bytes, bytes / 2, bytes * 10 / 14);
    test_open_at(me, "compressed", NULL);
    check_loads_as_held(me, "1");
    CHECK_BETWEEN(growth_by_saving(me, 2), 0, 256 * KIB);
    check_loads_as_held(me, "2");
}

static void a_chunk_that_does_not_shrink_is_stored_plain(test_rank *me) {
    uint64_t stored[2];
    test_add(me, test_whole("noise", CAIRN_U32, SHAPE(MIB)));
    for (int compress = 0; compress < 2; compress++) {
        test_open_node(me, compress, OPTIONS(cairn_options, .compress = compress));
        test_save(me, 1);
        LOAD(me, "latest", 1);
        stored[compress] = test_version(me, "1").stored_bytes;
    }
    CHECK_EQUAL(stored[1], stored[0]);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, changing_one_percent_adds_at_most_two),
        TEST_ON(1, one_changed_byte_costs_one_chunk),
        TEST_ON_DISK(1, a_save_evicts_from_the_cache_the_chunks_that_it_replaces),
        TEST_ON(1, a_long_run_holds_at_most_twice_its_live_data),
        TEST_ON(2, references_outlive_the_version_that_wrote_them),
        TEST_ON(1, a_version_may_refer_to_more_segments_than_can_be_open),
        TEST_ON(2, a_new_sharding_or_dtype_inherits_nothing_wrong),
        TEST_ON(2, compression_shrinks_weights_and_is_off_by_default),
        TEST_ON(1, a_chunk_that_does_not_shrink_is_stored_plain),
    };
    return TEST_MAIN(tests, argc, argv);
}
