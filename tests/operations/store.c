/* What a path may be, what opening leaves on disk, and what other programs and processes see. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

static void hold_state(test_rank *me) {
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(6, 2)));
}

static void reading_creates_nothing(test_rank *me) {
    cairn_listing *listing = NULL;
    test_open(me, NULL);
    hold_state(me);
    CHECK_ALL_FAIL(me, test_try_load(me, "latest", NULL, NULL), CAIRN_EMPTY, "");
    CHECK_ALL_FAIL(me, cairn_inspect(me->store, NULL, &listing, &me->error), CAIRN_EMPTY, "");
    CHECK_STRING(test_log(me, NULL).text, "");
    test_close(me);
    CHECK(!test_exists(test_format("node%d", me->rank).text));

    test_open(me, NULL);
    test_save(me, 1);
    test_close(me);
    uint64_t files = test_files_hash(me);
    test_open(me, NULL);
    LOAD(me, "latest", 1);
    CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
    test_close(me);
    CHECK_EQUAL(test_files_hash(me), files);
}

static void what_is_no_store_is_refused_and_left_alone(test_rank *me) {
    test_open_at(me, "runs/first", NULL);
    hold_state(me);
    test_save(me, 1);
    test_close(me);
    if (me->rank == 0) {
        CHECK(mkdir("photos", 0777) == 0);
        test_write_file("photos/cat.jpg", "meow", 4);
    }
    uint64_t files = test_files_hash(me);
    test_files inside = test_list_files("runs/first");
    const char *const *paths =
        WORDS("photos", "photos/cat.jpg", "runs", inside.items[inside.count - 1].path.text);
    for (; *paths; paths++) {
        CHECK_ALL_FAIL(me, test_try_open(me, me->rank ? *paths : "new", NULL), CAIRN_NOT_A_STORE,
                       *paths);
        CHECK(me->store == NULL);
    }
    free(inside.items);
    CHECK_EQUAL(test_files_hash(me), files);
    CHECK(!test_exists("new"));
}

static void directories_of_two_stores_are_refused(test_rank *me) {
    for (int node = 0; node < 2; node++) {
        test_restart(me, 2);
        test_open_node(me, node, NULL);
        hold_state(me);
        test_save(me, 1);
    }
    test_close(me);
    uint64_t files = test_files_hash(me);
    CHECK_ALL_FAIL(me, test_try_open(me, me->rank ? "node1" : "node0", NULL), CAIRN_NOT_A_STORE,
                   "node");
    CHECK_EQUAL(test_files_hash(me), files);
}

static void other_files_in_a_store_are_ignored_and_kept(test_rank *me) {
    const cairn_retention *retention = OPTIONS(cairn_retention, .keep_last = 1);
    test_open(me, OPTIONS(cairn_options, .retention = retention));
    hold_state(me);
    test_save(me, 1);
    test_write_file("node0/notes.txt", "mine", 4);
    CHECK(mkdir("node0/logs", 0777) == 0);
    test_open(me, NULL);
    test_save(me, 2);
    CHECK_OK(me, cairn_prune(me->store, NULL, NULL, &me->error));
    CHECK(test_exists("node0/notes.txt") && test_exists("node0/logs"));
}

static void every_spelling_of_a_path_is_one_directory(test_rank *me) {
    char here[PATH_MAX];
    CHECK(getcwd(here, sizeof here) != NULL);
    const char *path = "my runs/r\xc3\xa9sum\xc3\xa9";
    test_open_at(me, path, NULL);
    hold_state(me);
    test_save(me, 1);
    if (me->rank == 0) CHECK(symlink(path, "link") == 0);
    test_barrier(me);

    const test_text spellings[] = {test_format("%s/", path), test_format("link"),
                                   test_format("%s/./%s", here, path)};
    test_open_at(me, spellings[me->rank].text, NULL);
    LOAD(me, "latest", 1);
    test_save(me, 2);
    CHECK_EQUAL(test_info(me).directories, 1);
    CHECK_EQUAL(test_version(me, "latest").copies, 1);
}

static void a_handle_keeps_its_directory_when_the_process_changes_its_own(test_rank *me) {
    test_open(me, NULL);
    hold_state(me);
    CHECK(mkdir("elsewhere", 0777) == 0 && chdir("elsewhere") == 0);
    test_save(me, 1);
    CHECK(chdir("..") == 0);
    CHECK_EQUAL(test_tree_bytes("elsewhere"), 0);
    test_open(me, NULL);
    LOAD(me, "latest", 1);
}

static void bad_options_are_refused(test_rank *me) {
    const cairn_options *options[] = {
        &(cairn_options){.size = me->rank ? 0 : sizeof(cairn_options)},
        OPTIONS(cairn_options, .copies = 1 + (unsigned)me->rank),
        OPTIONS(cairn_options, .rules = me->rank ? "drop a" : NULL),
        OPTIONS(cairn_options, .rules = "strip a"),
        OPTIONS(cairn_options, .reuse = (cairn_reuse)3),
        OPTIONS(cairn_options, .directory_count = 1),
        OPTIONS(cairn_options, .archive_every = 2),
        OPTIONS(cairn_options,
                .retention = OPTIONS(cairn_retention, .keep_last = 1 + (uint64_t)me->rank)),
        OPTIONS(cairn_options, .retention = OPTIONS(cairn_retention, .keep_best = 1)),
        OPTIONS(cairn_options,
                .retention = OPTIONS(cairn_retention, .keep_best = 1, .best_metric = "loss")),
    };
    for (size_t i = 0; i < COUNT(options); i++) {
        test_context("options %zu", i);
        CHECK_ALL_FAIL(me, test_try_open(me, "store", options[i]), CAIRN_INVALID, "");
    }
    test_context("paths");
    CHECK_ALL_FAIL(me, test_try_open(me, me->rank ? NULL : "store", NULL), CAIRN_INVALID, "");
    CHECK_ALL_FAIL(me, test_try_open(me, me->rank ? "" : "store", NULL), CAIRN_INVALID, "");
    CHECK(!test_exists("store"));
}

/* A program built against a later header passes longer structs. */
static void options_of_a_later_release_are_taken_only_if_the_new_ones_are_unset(test_rank *me) {
    struct {
        cairn_options known;
        uint64_t added;
    } later = {.known.size = sizeof later};
    CHECK_OK(me, cairn_open("store", &later.known, &me->store, &me->error));
    test_close(me);
    later.added = 1;
    CHECK(cairn_open("store", &later.known, &me->store, &me->error) != CAIRN_OK);
}

/* Run mdb_dump on a file, and count the lines of its output that begin with `record`. */
static int count_in_dump(const char *path, const char *record) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        execlp("mdb_dump", "mdb_dump", "-n", "-p", "-f", "dump", path, (char *)NULL);
        _exit(127);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == 127) test_skip("mdb_dump is not installed");
    if (WEXITSTATUS(status) != 0) FAIL("mdb_dump cannot read %s", path);

    char *dump = test_read_file("dump", NULL);
    int count = 0;
    for (const char *at = strstr(dump, record); at; at = strstr(at + 1, record)) count++;
    CHECK_CONTAINS(dump, "DATA=END");
    free(dump);
    return count;
}

static void mdb_dump_reads_every_file(test_rank *me) {
    /* The name and a NUL, then the shard's offset and the iteration, big-endian. */
    const char *key = "module.w\\00"
                      "\\00\\00\\00\\00\\00\\00\\00\\03"
                      "\\00\\00\\00\\00\\00\\00\\01\\02";
    test_open_node(me, 0, NULL);
    test_add_rows(me, test_whole("module.w", CAIRN_F32, SHAPE(6)));
    test_save(me, 0x102);

    if (!test_restart(me, 1)) return;
    test_files files = test_list_files("node0");
    int records = 0;
    for (size_t i = 0; i < files.count; i++) {
        /* The lock, the reserve of space and the markers hold no data. */
        const char *path = files.items[i].path.text;
        if (!strstr(path, "/cairn.") && !strstr(path, "/catalog."))
            records += count_in_dump(path, key);
    }
    free(files.items);
    CHECK_EQUAL(records, 2); /* The chunk, and the facts about it. */

    /* The lock files that mdb_dump leaves are not the store's. */
    test_open(me, NULL);
    CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
}

static _Noreturn void use_inherited_handle(test_rank *me) {
    cairn_history *history = NULL;
    bool refused = cairn_save(me->store, 9, me->state.handle, NULL, NULL) != CAIRN_OK &&
                   cairn_load(me->store, NULL, me->state.handle, NULL, NULL, NULL) != CAIRN_OK &&
                   cairn_log(me->store, NULL, &history, NULL) != CAIRN_OK &&
                   cairn_prune(me->store, NULL, NULL, NULL) != CAIRN_OK &&
                   cairn_wait(me->store, NULL) != CAIRN_OK;
    cairn_fence(me->store);
    (void)cairn_close(me->store, NULL);
    _exit(!refused);
}

static void a_forked_child_cannot_use_or_harm_a_handle(test_rank *me) {
    test_open(me, NULL);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(MIB)));
    for (uint64_t iteration = 1; iteration <= 3; iteration++) {
        test_state_fill(&me->state, iteration);
        CHECK_OK(me, cairn_save_async(me->store, iteration, me->state.handle,
                                      OPTIONS(cairn_save_options, .lazy = true), &me->error));
        int status = -1;
        pid_t child = fork();
        if (child == 0) {
            alarm((unsigned)TEST_TIMEOUT);
            use_inherited_handle(me);
        }
        CHECK(waitpid(child, &status, 0) == child);
        CHECK_EQUAL(status, 0);
        cairn_fence(me->store);
        LOAD(me, "latest", iteration);
    }
    CHECK_STRING(test_log(me, NULL).text, "3 2 1");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, reading_creates_nothing),
        TEST_ON(2, what_is_no_store_is_refused_and_left_alone),
        TEST_ON(2, directories_of_two_stores_are_refused),
        TEST_ON(1, other_files_in_a_store_are_ignored_and_kept),
        TEST_ON(3, every_spelling_of_a_path_is_one_directory),
        TEST_ON(1, a_handle_keeps_its_directory_when_the_process_changes_its_own),
        TEST_ON(2, bad_options_are_refused),
        TEST_ON(1, options_of_a_later_release_are_taken_only_if_the_new_ones_are_unset),
        TEST_ON(2, mdb_dump_reads_every_file),
        TEST_ON(2, a_forked_child_cannot_use_or_harm_a_handle),
    };
    return TEST_MAIN(tests, argc, argv);
}
