/* Sizes and offsets that do not fit in 32 bits. */
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "support/support.h"

#define ROW (MIB + 8)
#define ROWS UINT64_C(2100)
#define BYTES (ROWS * ROW)

static void *reserve(void) {
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) test_skip("no memory for a shard over 2 GiB");
    return memory;
}

/* Each row begins with its number. The pages between are never written, and so cost nothing. */
static void a_shard_over_2_gib_is_saved_and_loaded_from_a_peer(test_rank *me) {
    struct statvfs space;
    CHECK(statvfs(".", &space) == 0);
    if ((uint64_t)space.f_bavail * space.f_frsize < 2 * BYTES) test_skip("no room for 2 GiB");

    test_shard whole = test_whole("table", CAIRN_U64, SHAPE(ROWS, ROW / 8));
    uint64_t *words = whole.data = reserve();
    cairn_shard described = test_describe(&whole);
    test_open(me, OPTIONS(cairn_options, .copies = 1));
    if (me->rank == 0) {
        for (uint64_t row = 0; row < ROWS; row++) words[row * (ROW / 8)] = row + 1;
        CHECK_OK(me, cairn_state_add(me->state.handle, &described, &me->error));
    }
    test_save(me, 1);

    test_state_reset(&me->state);
    if (me->rank == 1) CHECK_OK(me, cairn_state_add(me->state.handle, &described, &me->error));
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    for (uint64_t row = 0; me->rank == 1 && row < ROWS; row++) {
        const uint64_t *first = words + row * (ROW / 8);
        CHECK_EQUAL(first[0], row + 1);
        CHECK(first[1] == 0 && memcmp(first + 1, first + 2, ROW - 16) == 0);
    }
    CHECK(munmap(words, BYTES) == 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON_DISK(2, a_shard_over_2_gib_is_saved_and_loaded_from_a_peer),
    };
    return TEST_MAIN(tests, argc, argv);
}
