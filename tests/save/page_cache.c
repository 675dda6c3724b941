/* What saves and loads leave in the page cache, and what they take from it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/cluster.h"

#define LARGE test_whole("large", CAIRN_F32, SHAPE(3000, 1024))

static uint64_t cached_in_file(const test_file *file) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t pages = (file->bytes + page - 1) / page;
    unsigned char *resident = test_alloc(pages);
    int fd = open(file->path.text, O_RDONLY);
    void *map = mmap(NULL, file->bytes, PROT_NONE, MAP_SHARED, fd, 0);
    CHECK(map != MAP_FAILED && mincore(map, file->bytes, resident) == 0);
    uint64_t bytes = 0;
    for (size_t i = 0; i < pages; i++) bytes += (resident[i] & 1) * page;
    CHECK(munmap(map, file->bytes) == 0 && close(fd) == 0);
    free(resident);
    return bytes;
}

static uint64_t cached_segment_bytes(void) {
    test_files files = files_ending(".", ".chunks");
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.count; i++) bytes += cached_in_file(&files.items[i]);
    free(files.items);
    return bytes;
}

/* On tmpfs, for one, a file is nowhere but in the cache. */
static void require_direct_io(test_rank *me) {
    if (TEST_IS_EMULATED) test_skip("an emulator does not tell which pages are cached");
    test_file probe = {test_format("probe%d", me->rank), 4096};
    void *block = memset(aligned_alloc(4096, 4096), 1, 4096);
    int fd = open(probe.path.text, O_WRONLY | O_CREAT | O_DIRECT, 0600);
    bool written = fd >= 0 && write(fd, block, 4096) == 4096 && close(fd) == 0;
    free(block);
    if (!written || cached_in_file(&probe) > 0) test_skip("this file system has no direct I/O");
}

static uint64_t bytes_read_from_disk(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return (uint64_t)usage.ru_inblock * 512;
}

static void a_save_leaves_no_chunk_in_the_cache(test_rank *me) {
    require_direct_io(me);
    test_open(me, NULL);
    test_add(me, LARGE);
    test_add(me, test_whole("small", CAIRN_F32, SHAPE(100)));
    test_save(me, 1);
    /* Only seals are read back. */
    CHECK_BETWEEN(cached_segment_bytes(), 0, 64 * KIB);
    test_save(me, 2);
    save_unchanged(me, 3);
    CHECK_BETWEEN(cached_segment_bytes(), 0, 256 * KIB);
}

static void copies_leave_no_chunk_in_the_cache(test_rank *me) {
    require_direct_io(me);
    test_open(me, COPIES(2));
    test_add_rows(me, LARGE);
    test_save(me, 1);
    CHECK_EQUAL(count_files(".", ".chunks"), 4);
    CHECK_BETWEEN(cached_segment_bytes(), 0, 256 * KIB);
}

static void a_load_bypasses_the_cache_but_uses_what_is_there(test_rank *me) {
    require_direct_io(me);
    test_open(me, NULL);
    uint64_t size = test_shard_bytes(test_add(me, LARGE));
    test_save(me, 1);
    LOAD(me, "latest", 1);
    CHECK_BETWEEN(cached_segment_bytes(), 0, size / 10);

    free(test_read_file(nth_file(".", ".chunks", 0).text, NULL));
    uint64_t before = bytes_read_from_disk();
    LOAD(me, "latest", 1);
    CHECK_BETWEEN(bytes_read_from_disk() - before, 0, size / 10);
}

static void ranks_that_load_the_same_chunks_share_them_through_the_cache(test_rank *me) {
    require_direct_io(me);
    test_open_node(me, 0, NULL);
    uint64_t size = test_shard_bytes(test_add(me, LARGE));
    test_save(me, 1);
    LOAD(me, "latest", 1);
    CHECK(cached_segment_bytes() >= size);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON_DISK(1, a_save_leaves_no_chunk_in_the_cache),
        TEST_ON_DISK(2, copies_leave_no_chunk_in_the_cache),
        TEST_ON_DISK(1, a_load_bypasses_the_cache_but_uses_what_is_there),
        TEST_ON_DISK(2, ranks_that_load_the_same_chunks_share_them_through_the_cache),
    };
    return TEST_MAIN(tests, argc, argv);
}
