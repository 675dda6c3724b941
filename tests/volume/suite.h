/* The tests that every kind of volume must pass: one for each promise in volume/volume.h. */
#ifndef TESTS_VOLUME_SUITE_H
#define TESTS_VOLUME_SUITE_H

#include "support/support.h"
#undef fail /* cmocka's, which the engine's replaces. */
#include "volume/volume.h"

/* Where volume.h allows kinds to differ, beyond their traits. */
struct volume_kind {
    /* The address of a volume that no other test uses. It is the same throughout one test, which
     * runs in a scratch directory of its own. */
    test_text (*address)(const char *name);
    bool always_exists;
    bool has_limited_space;
};

/* Runs the tests that match the pattern in the first argument. Returns how many failed. */
int run_volume_suite(const struct volume_kind *chosen, int argc, char **argv);

/* For the tests of one kind. EXPECT needs a cairn_error named `error` in scope. */
#define EXPECT(expected, call) expect_status(__FILE__, __LINE__, expected, call, &error)
#define EXPECT_OK(call) EXPECT(CAIRN_OK, call)
void expect_status(const char *file, int line, cairn_status expected, cairn_status actual,
                   const cairn_error *error);

struct volume *create_volume(const char *address);
/* The bytes follow from the seed. */
struct volume_file *flushed_draft(struct volume *volume, const char *name, size_t size,
                                  uint64_t seed);
void write_file(struct volume *volume, const char *name, size_t size, uint64_t seed);
void check_file(const struct volume *volume, const char *name, size_t size, uint64_t seed);
/* The sorted names, with a space after each. A draft of NAME appears as "(NAME)". */
test_text listed_names(const struct volume *volume, const char *prefix);

#endif
