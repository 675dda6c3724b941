/* Loading on other ranks, directories and shardings than those that saved. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

#define ONE_COPY OPTIONS(cairn_options, .copies = 1)

static void shuffled_directories_are_read_by_their_holders(test_rank *me) {
    const int node_of[] = {2, 3, 1, 0};
    const uint64_t share = 2 * MIB;
    test_shard w = test_whole("w", CAIRN_U8, SHAPE(4, share));
    test_open(me, ONE_COPY);
    test_add_rows(me, w);
    test_save(me, 1);
    CHECK_BETWEEN(test_files_bytes(me), 4 * share, 5 * share);

    test_restart(me, 4);
    test_open_node(me, node_of[me->rank], ONE_COPY);
    test_add_rows(me, w);
    LOAD(me, "latest", 1);
    cairn_store_info info = test_info(me);
    CHECK_EQUAL(info.bytes_read, share);
    CHECK_BETWEEN(info.bytes_received, share, share + share / 8);
    CHECK_BETWEEN(info.bytes_sent, share, share + share / 8);

    test_save(me, 2);
    test_open(me, ONE_COPY);
    LOAD(me, "latest", 2);
    LOAD(me, "1", 1);
}

/* Open so that the ranks, however many, see four nodes between them. */
static void open_four_nodes(test_rank *me) {
    const char *const nodes[] = {"node0", "node1", "node2", "node3"};
    size_t further = me->rank == 0 && me->ranks < 4 ? (size_t)(4 - me->ranks) : 0;
    test_open(me, OPTIONS(cairn_options, .copies = 1, .directory_count = further,
                          .directories = nodes + 4 - further));
}

static void rows_load_on_any_rank_count_and_by_columns(test_rank *me) {
    const int counts[] = {6, 3, 1, 4};
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(13, 7));
    if (test_restart(me, 4)) {
        open_four_nodes(me);
        test_add_rows(me, w);
        test_save(me, 1);
    }
    for (size_t i = 0; i < 2 * COUNT(counts); i++) {
        if (!test_restart(me, counts[i / 2])) continue;
        open_four_nodes(me);
        test_add(me, test_split(w, (int)(i % 2), me->rank, me->ranks));
        LOAD(me, "latest", 1);
    }
    test_restart(me, 1);
    CHECK(!test_exists("node4") && !test_exists("node5"));
}

static void ranks_may_share_directories_in_any_way(test_rank *me) {
    test_shard w = test_whole("w", CAIRN_I16, SHAPE(9, 1000));
    test_open_node(me, me->rank / 2, NULL);
    test_add_rows(me, w);
    test_save(me, 1);
    CHECK_EQUAL(test_info(me).directories, 2);
    CHECK_EQUAL(test_version(me, "latest").copies, 2);

    if (!test_restart(me, 3)) return;
    test_open_node(me, 1, NULL);
    test_add(me, test_split(w, 1, me->rank, me->ranks));
    LOAD(me, "latest", 1);
}

static void add_odd_shapes(test_rank *me) {
    test_add_rows(me, test_whole("three_rows", CAIRN_F32, SHAPE(3, 5)));
    test_add_rows(me, test_whole("no_rows", CAIRN_F32, SHAPE(0, 8)));
    test_add(me, test_whole("scalar", CAIRN_F64, SCALAR));
    test_add(me, test_whole("vector", CAIRN_F64, SHAPE(1)));
}

static void empty_shards_empty_tensors_and_scalars_survive(test_rank *me) {
    cairn_listing *listing = NULL;
    test_open(me, NULL);
    add_odd_shapes(me);
    test_save(me, 1);

    if (!test_restart(me, 3)) return;
    test_open(me, NULL);
    add_odd_shapes(me);
    LOAD(me, "latest", 1);
    CHECK_OK(me, cairn_inspect(me->store, "latest", &listing, &me->error));
    const cairn_tensor_info *empty = test_find(listing, "no_rows");
    CHECK(empty->ndim == 2 && empty->shape[0] == 0 && empty->shape[1] == 8 && empty->bytes == 0);
    CHECK_EQUAL(test_find(listing, "three_rows")->shards, 3);
    CHECK_EQUAL(test_find(listing, "scalar")->ndim, 0);
    CHECK_EQUAL(test_find(listing, "vector")->ndim, 1);
    cairn_free(listing);

    test_state_reset(&me->state);
    test_add(me, test_whole("scalar", CAIRN_F64, SHAPE(1)));
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "scalar");
}

static void a_rank_may_hold_nothing(test_rank *me) {
    test_shard w = test_whole("w", CAIRN_F32, SHAPE(5));
    test_open(me, ONE_COPY);
    if (me->rank == 1) test_add(me, w);
    test_save(me, 1);
    test_state_reset(&me->state);
    if (me->rank == 2) test_add(me, w);
    LOAD(me, "latest", 1);
}

static test_shard blob_of(int rank) {
    test_shard blob = test_whole("blob", CAIRN_I32, SHAPE(10 + 7 * (uint64_t)rank));
    blob.sharing = CAIRN_PER_RANK;
    blob.seed += 1000 * (uint64_t)rank;
    return blob;
}

static const char *cursor_of(int rank) {
    static const char *const cursors[] = {"shard 7, row 12", "row 3", "", "shard 11, row 40096"};
    return cursors[rank];
}

static void hold_per_rank_state(test_rank *me, int rank, const char *cursor) {
    test_state_reset(&me->state);
    test_add(me, test_whole("w", CAIRN_F32, SHAPE(4)));
    test_add(me, blob_of(rank));
    test_set_text(me, "cursor", cursor, CAIRN_PER_RANK);
}

static void resume_per_rank_state_on_another_count(test_rank *me) {
    cairn_report *report = NULL;
    hold_per_rank_state(me, me->rank, "untouched");
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "4");
    CHECK_HOLDS(me, TEST_BLANK);

    const cairn_load_options *skip = OPTIONS(cairn_load_options, .per_rank = CAIRN_PER_RANK_SKIP);
    CHECK_OK(me, test_try_load(me, "latest", skip, &report));
    CHECK_STRING(test_join(report->skipped).text, "blob cursor");
    CHECK(test_shard_holds(me->state.shards[0], 1));
    CHECK(test_shard_holds(me->state.shards[1], TEST_BLANK));
    CHECK_STRING(test_get_text(me, "cursor").text, "untouched");
    cairn_free(report);

    cairn_load_options *from = OPTIONS(cairn_load_options, .per_rank = CAIRN_PER_RANK_FROM,
                                       .from_rank = (me->rank + 3) % 4);
    hold_per_rank_state(me, from->from_rank, "");
    CHECK_OK(me, test_try_load(me, "latest", from, NULL));
    CHECK_HOLDS(me, 1);
    CHECK_STRING(test_get_text(me, "cursor").text, cursor_of(from->from_rank));

    if (me->rank == 1) from->from_rank = 4;
    CHECK(test_try_load(me, "latest", from, NULL) != CAIRN_OK);
    test_check_same_error(__FILE__, __LINE__, me);
    CHECK_HOLDS(me, TEST_BLANK);
}

static void per_rank_state_returns_to_its_rank_or_the_caller_is_told(test_rank *me) {
    if (test_restart(me, 4)) {
        open_four_nodes(me);
        hold_per_rank_state(me, me->rank, cursor_of(me->rank));
        test_save(me, 1);

        test_open_node(me, 3 - me->rank, NULL);
        hold_per_rank_state(me, me->rank, "");
        LOAD(me, "latest", 1);
        CHECK_STRING(test_get_text(me, "cursor").text, cursor_of(me->rank));
    }
    for (int ranks = 2; ranks <= 8; ranks += 6) {
        if (!test_restart(me, ranks)) continue;
        open_four_nodes(me);
        resume_per_rank_state_on_another_count(me);
    }
}

static void per_rank_state_that_a_rank_never_saved_is_not_anothers(test_rank *me) {
    test_open(me, NULL);
    test_add(me, test_whole("w", CAIRN_F32, SHAPE(4)));
    if (me->rank == 1) test_add(me, blob_of(1));
    test_save(me, 1);
    LOAD(me, "latest", 1);

    if (me->rank == 0) test_add(me, blob_of(1));
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_MISMATCH, "\"blob\"");
    CHECK_HOLDS(me, TEST_BLANK);
}

static void fetch_as_listed(test_rank *me, const cairn_tensor_info *item) {
    size_t parts = item->part_count ? item->part_count : 1;
    for (size_t i = 0; i < parts; i++) {
        const cairn_rank_part *part = item->part_count ? item->parts[i] : NULL;
        test_shard whole =
            test_whole(item->name, item->dtype, item->ndim, part ? part->shape : item->shape);
        CHECK_EQUAL(test_shard_bytes(&whole), part ? part->bytes : item->bytes);
        whole.sharing = item->sharing;
        if (part) whole.seed = blob_of(part->rank).seed;

        test_state_reset(&me->state);
        test_add(me, whole);
        CHECK_OK(me, test_try_load(me, "@1",
                                   OPTIONS(cairn_load_options, .exact = true, .peek = true,
                                           .per_rank = CAIRN_PER_RANK_FROM,
                                           .from_rank = part ? part->rank : 0),
                                   NULL));
        CHECK_HOLDS(me, 9);
    }
}

static void a_caller_who_knows_nothing_can_list_and_fetch_everything(test_rank *me) {
    test_open(me, NULL);
    test_add_rows(me, test_whole("module.w", CAIRN_BF16, SHAPE(13, 7)));
    test_add(me, test_whole("w", CAIRN_C128, SHAPE(2, 3, 4)));
    test_add(me, test_whole("step", CAIRN_I64, SCALAR));
    test_add(me, blob_of(me->rank));
    test_set_text(me, "config", "lr=3e-4", CAIRN_REPLICATED);
    test_save(me, 9);

    if (!test_restart(me, 2)) return;
    cairn_listing *listing = NULL;
    test_text seen = {""};
    test_open(me, NULL);
    CHECK_OK(me, cairn_inspect(me->store, "latest", &listing, &me->error));
    for (size_t i = 0; i < listing->count; i++) {
        const cairn_tensor_info *item = listing->items[i];
        test_append(&seen, test_format("%s=%s:%s:%d", item->name, item->canonical,
                                       cairn_dtype_name(item->dtype), (int)item->bytes)
                               .text);
        if (!item->is_value) fetch_as_listed(me, item);
    }
    CHECK_STRING(seen.text, "blob=blob:I32:204 config=config:U8:7 module.w=w:BF16:182 "
                            "step=step:I64:8 w=w:C128:384");
    CHECK_EQUAL(test_find(listing, "blob")->part_count, 3);
    CHECK_EQUAL(listing->version->logical_bytes, 204 + 7 + 182 + 8 + 384);
    cairn_free(listing);
}

/* Bytes that this process has had read from a block device. */
static uint64_t disk_reads(void) {
    if (access("/proc/self/io", R_OK) != 0) test_skip("the kernel does not count disk reads");
    char *text = test_read_file("/proc/self/io", NULL);
    const char *field = strstr(text, "\nread_bytes:");
    uint64_t bytes = field ? strtoull(field + strlen("\nread_bytes:"), NULL, 10) : 0;
    free(text);
    return bytes;
}

static void drop_cached_pages(void) {
    test_files files = test_list_files(".");
    for (size_t i = 0; i < files.count; i++) {
        int fd = open(files.items[i].path.text, O_RDONLY | O_CLOEXEC);
        CHECK(fd >= 0 && fdatasync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
        close(fd);
    }
    free(files.items);
}

static void require_counted_reads(void) {
    test_write_file("probe", "probe", 5);
    drop_cached_pages();
    uint64_t before = disk_reads();
    free(test_read_file("probe", NULL));
    if (disk_reads() == before) test_skip("the scratch directory is not on a block device");
}

/* Load with nothing cached, and return the bytes that reached the disk for all ranks. */
static uint64_t cold_load(test_rank *me) {
    /* A first load pages in the program, which would count too. */
    LOAD(me, "latest", 1);
    test_barrier(me);
    if (me->rank == 0) require_counted_reads();
    uint64_t before = test_broadcast(me, disk_reads());
    LOAD(me, "latest", 1);
    test_barrier(me);
    return test_broadcast(me, disk_reads()) - before;
}

static void check_model_is_read_once(test_rank *me, int node) {
    const uint64_t model = 12 * MIB;
    test_open_node(me, node, NULL);
    test_add(me, test_whole("embedding", CAIRN_U8, SHAPE(9, MIB)));
    for (int i = 0; i < 12; i++)
        test_add(me, test_whole(test_format("layer.%d", i).text, CAIRN_U8, SHAPE(256 * KIB)));
    test_save(me, 1);
    test_open_node(me, node, NULL);
    CHECK_BETWEEN(cold_load(me), model * 3 / 4, model * 5 / 4);
}

static void replicas_in_private_directories_are_read_from_disk_once(test_rank *me) {
    check_model_is_read_once(me, me->rank);
}

static void replicas_in_a_shared_directory_are_read_from_disk_once(test_rank *me) {
    check_model_is_read_once(me, 0);
}

static void a_slice_costs_about_its_own_size(test_rank *me) {
    test_shard table = test_whole("table", CAIRN_F32, SHAPE(8192, 1024));
    test_open(me, NULL);
    test_add(me, table);
    test_save(me, 1);

    /* These 3 MiB touch at most four chunks. */
    test_open(me, NULL);
    test_state_reset(&me->state);
    test_add(me, test_slice(table, 0, 5000, 768));
    LOAD(me, "latest", 1);
    CHECK_BETWEEN(test_info(me).bytes_read, 3 * MIB, 4 * MIB);
    CHECK_BETWEEN(cold_load(me), 2 * MIB, 6 * MIB);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(4, shuffled_directories_are_read_by_their_holders),
        TEST_ON(6, rows_load_on_any_rank_count_and_by_columns),
        TEST_ON(4, ranks_may_share_directories_in_any_way),
        TEST_ON(4, empty_shards_empty_tensors_and_scalars_survive),
        TEST_ON(3, a_rank_may_hold_nothing),
        TEST_ON(8, per_rank_state_returns_to_its_rank_or_the_caller_is_told),
        TEST_ON(2, per_rank_state_that_a_rank_never_saved_is_not_anothers),
        TEST_ON(3, a_caller_who_knows_nothing_can_list_and_fetch_everything),
        TEST_ON_DISK(8, replicas_in_private_directories_are_read_from_disk_once),
        TEST_ON_DISK(8, replicas_in_a_shared_directory_are_read_from_disk_once),
        TEST_ON_DISK(1, a_slice_costs_about_its_own_size),
    };
    return TEST_MAIN(tests, argc, argv);
}
