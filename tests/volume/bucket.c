/* The volume suite on a bucket. tests/s3/server.py starts the server. */
#include <stdlib.h>
#include <unistd.h>

#include "volume/suite.h"

/* Each test has a scratch directory with a name of its own. */
static test_text prefix_for_this_test(const char *name) {
    char scratch[PATH_MAX];
    CHECK(getcwd(scratch, sizeof scratch) != NULL);
    return test_format("s3://%s/%s/%s", getenv("CAIRN_TEST_BUCKET"), strrchr(scratch, '/') + 1,
                       name);
}

int main(int argc, char **argv) {
    static const struct volume_kind bucket = {.address = prefix_for_this_test,
                                              .always_exists = true};
    if (getenv("CAIRN_TEST_BUCKET") == NULL) return 77;
    return run_volume_suite(&bucket, argc, argv);
}
