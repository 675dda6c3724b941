/* archive/allocations/archive.h for an archive in a bucket. outages.py makes the outages. */
#include <stdlib.h>
#include <string.h>

#include "archive/allocations/archive.h"
#include "support/scratch.h"

static test_text address;
static enum archive_state current;

void archive_begin(void) {
    static int runs;
    address = test_format("s3://%s/run%d", getenv("CAIRN_TEST_BUCKET"), runs++);
    archive_set_state(ARCHIVE_UP);
}

const char *archive_address(void) {
    return address.text;
}

void archive_set_state(enum archive_state state) {
    static const char *const words[] = {
        [ARCHIVE_UP] = "", [ARCHIVE_FAILING] = "failing", [ARCHIVE_MISSING] = "missing"};
    test_write_file(getenv("CAIRN_TEST_OUTAGE"), words[state], strlen(words[state]));
    current = state;
}

enum archive_state archive_state(void) {
    return current;
}
