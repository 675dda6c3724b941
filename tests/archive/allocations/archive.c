/* The archive lies in the folder MOUNT. An outage swaps that folder, atomically, for a symbolic
 * link to itself or for an empty folder. */
#include "archive/allocations/archive.h"

#include <cairn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/check.h"
#include "support/scratch.h"

#define MOUNT "shared"

static const char *const replacements[] = {
    [ARCHIVE_FAILING] = "failing", [ARCHIVE_MISSING] = "missing"};

static enum archive_state current;

void archive_begin(void) {
    current = ARCHIVE_UP;
    CHECK(mkdir(MOUNT, 0777) == 0);
    CHECK(mkdir(replacements[ARCHIVE_MISSING], 0777) == 0);
    CHECK(symlink(MOUNT, replacements[ARCHIVE_FAILING]) == 0);
}

const char *archive_address(void) {
    return MOUNT "/run";
}

static void swap_with(enum archive_state state) {
    if (state == ARCHIVE_UP) return;
    CHECK(renameat2(AT_FDCWD, MOUNT, AT_FDCWD, replacements[state], RENAME_EXCHANGE) == 0);
}

/* A writer that was in the middle of a commit may leave folders there, but never a store. */
static void check_nothing_replaced_it(void) {
    cairn_store *store = NULL;
    cairn_store_info *info = NULL;
    if (!test_exists("missing/run")) return;
    if (cairn_open("missing/run", NULL, &store, NULL) == CAIRN_OK) {
        (void)cairn_describe(store, &info, NULL);
    }
    bool is_store = info != NULL && info->id != NULL;
    cairn_free(info);
    (void)cairn_close(store, NULL);
    test_remove_tree("missing/run");
    if (is_store) FAIL("a job made a new archive while the real one was missing");
}

void archive_set_state(enum archive_state state) {
    swap_with(current);
    swap_with(state);
    current = state;
    if (state != ARCHIVE_MISSING) check_nothing_replaced_it();
}

enum archive_state archive_state(void) {
    return current;
}
