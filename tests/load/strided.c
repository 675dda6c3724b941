/* Narrow column shards, many shards on one rank, and targets in a file. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/cluster.h"

/* The widths lie on both sides of each change in the way that rows are copied. */
static void columns_of_any_width_go_both_ways(test_rank *me) {
    static const uint64_t widths[] = {1, 2, 3, 4, 8, 63, 64, 1023, 1024, 1025, 1091};
    test_shard whole = test_whole("w", CAIRN_U8, SHAPE(700, 4308));
    test_open(me, NULL);
    for (uint64_t saved_whole = 0; saved_whole <= 1; saved_whole++) {
        for (uint64_t loading = 0; loading <= 1; loading++) {
            test_state_reset(&me->state);
            if (saved_whole != loading) test_add(me, whole);
            for (uint64_t i = 0, at = 0; saved_whole == loading && i < COUNT(widths);
                 at += widths[i++]) {
                test_add(me, test_slice(whole, 1, at, widths[i]));
            }
            if (!loading) test_save(me, 1 + saved_whole);
            if (loading) LOAD(me, "latest", 1 + saved_whole);
        }
    }
}

static void add_grid(test_rank *me, test_shard whole, int rows, int columns) {
    test_state_reset(&me->state);
    for (int i = 0; i < rows * columns; i++) {
        test_add(me, test_split(test_split(whole, 0, i / columns, rows), 1, i % columns, columns));
    }
}

static void a_grid_of_many_shards_loads_as_another_grid(test_rank *me) {
    test_shard whole = test_whole("w", CAIRN_F16, SHAPE(211, 307, 3));
    test_open(me, NULL);
    add_grid(me, whole, 23, 19);
    test_save(me, 1);
    add_grid(me, whole, 7, 41);
    LOAD(me, "latest", 1);
}

static void a_chunk_is_read_once_for_all_its_columns(test_rank *me) {
    test_shard whole = test_whole("w", CAIRN_F32, SHAPE(1000, 1024));
    test_open(me, NULL);
    test_add(me, whole);
    test_save(me, 1);
    add_grid(me, whole, 1, 32);
    uint64_t before = test_info(me).bytes_read;
    LOAD(me, "latest", 1);
    CHECK_BETWEEN(test_info(me).bytes_read - before, test_shard_bytes(&whole),
                  test_shard_bytes(&whole) + 64 * KIB);
}

/* Rank 0's part is larger than the memory that bands are assembled in, and ends within a row. */
static void columns_are_assembled_into_a_file(test_rank *me) {
    enum { HEADER = 7 };
    test_shard whole = test_whole("w", CAIRN_U64, SHAPE(2900, 3, 1001));
    test_open(me, COPIES(1));
    test_add(me, test_split(whole, 2, me->rank, me->ranks));
    test_save(me, 1);

    test_state_reset(&me->state);
    test_shard part = me->rank == 0 ? test_slice(whole, 0, 5, 2890) : test_slice(whole, 1, 1, 1);
    test_text path = test_format("part%d", me->rank);
    cairn_shard shard = test_describe(&part);
    shard.memory = CAIRN_FILE;
    shard.fd = open(path.text, O_WRONLY | O_CREAT, 0600);
    shard.file_offset = HEADER;
    CHECK_OK(me, cairn_state_add(me->state.handle, &shard, &me->error));
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    CHECK(close(shard.fd) == 0);

    size_t size = 0;
    char *bytes = test_read_file(path.text, &size);
    CHECK_EQUAL(size, HEADER + test_shard_bytes(&part));
    part.data = bytes + HEADER;
    CHECK(test_shard_holds(&part, 1));
    free(bytes);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, columns_of_any_width_go_both_ways),
        TEST_ON(1, a_grid_of_many_shards_loads_as_another_grid),
        TEST_ON(1, a_chunk_is_read_once_for_all_its_columns),
        TEST_ON(2, columns_are_assembled_into_a_file),
    };
    return TEST_MAIN(tests, argc, argv);
}
