/* Two ranks that share neither a disk nor a network interface. The script `pods` starts them. */
#include <stdlib.h>

#include "launch.h"

/* Each pod has its own disk, at the same path. */
#define STORE "/run/disk/store"
#define SHARE (8 * MIB)

static uint64_t bytes_received_on_the_link(void) {
    char *text = test_read_file("/sys/class/net/eth0/statistics/rx_bytes", NULL);
    uint64_t bytes = strtoull(text, NULL, 10);
    free(text);
    return bytes;
}

static void chunks_cross_the_link_to_the_pod_that_wants_them(test_rank *me) {
    test_shard w = test_whole("module.w", CAIRN_U8, SHAPE(2, SHARE));
    const cairn_options *options =
        OPTIONS(cairn_options, .copies = 1, .domain = me->rank ? "pod1" : "pod0");
    test_open_at(me, STORE, options);
    test_add_rows(me, w);
    uint64_t before = bytes_received_on_the_link();
    test_save(me, 1);
    CHECK_EQUAL(test_info(me).directories, 2);
    CHECK_BETWEEN(test_tree_bytes("/run"), SHARE, SHARE + MIB);
    CHECK_BETWEEN(bytes_received_on_the_link() - before, 1, MIB);

    test_restart(me, 2);
    test_open_at(me, STORE, options);
    test_add(me, test_split(test_renamed(w, "w"), 0, !me->rank, 2));
    before = bytes_received_on_the_link();
    LOAD(me, "latest", 1);
    CHECK_BETWEEN(bytes_received_on_the_link() - before, SHARE, SHARE + SHARE / 4);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON_MPI(chunks_cross_the_link_to_the_pod_that_wants_them),
    };
    return TEST_MPI_MAIN(tests, argc, argv);
}
