/* Shards whose right contents are known. Each byte of a global tensor is a function of its seed,
 * a generation and the byte's position, so any box can be filled or checked without the rest.
 * Floats are always finite. */
#ifndef TESTS_SUPPORT_SHARDS_H
#define TESTS_SUPPORT_SHARDS_H

#include <cairn.h>

#define TEST_MAX_AXES 6

/* Generation 0 is filler that no other generation gives: what a load must replace or leave. */
#define TEST_BLANK 0

/* The axes of a tensor, as two arguments: test_whole("w", CAIRN_F32, SHAPE(13, 7)). */
#define SHAPE(...)                                                                    \
    (int)(sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)), (const uint64_t[]) { \
        __VA_ARGS__                                                                   \
    }
#define SCALAR 0, NULL

typedef struct test_shard {
    char name[128];
    uint64_t seed; /* From the name it was made with. */
    cairn_dtype dtype;
    cairn_sharing sharing;
    int ndim;
    uint64_t shape[TEST_MAX_AXES];
    uint64_t offset[TEST_MAX_AXES];
    uint64_t extent[TEST_MAX_AXES];
    void *data;
    bool drifts; /* Generations differ in only about 3% of their bytes, so deltas pay. */
} test_shard;

test_shard test_whole(const char *name, cairn_dtype dtype, int ndim, const uint64_t *shape);

/* The same, with `extent` indexes of one axis from `offset`. */
test_shard test_slice(test_shard shard, int axis, uint64_t offset, uint64_t extent);

/* One of `parts` slices, as PyTorch cuts them: equal, but for short or empty ones at the end. */
test_shard test_split(test_shard shard, int axis, int part, int parts);

/* The same, but one that drifts. */
test_shard test_drifting(test_shard shard);

/* The same contents under another name. */
test_shard test_renamed(test_shard shard, const char *name);

size_t test_shard_bytes(const test_shard *shard);

/* The library's description, which points into `shard`. */
cairn_shard test_describe(const test_shard *shard);

void test_shard_fill(const test_shard *shard, uint64_t generation);
bool test_shard_holds(const test_shard *shard, uint64_t generation);

/* A cairn_state, and the buffers of its shards. Starts zeroed. */
typedef struct test_state {
    cairn_state *handle;
    size_t count;
    test_shard **shards;
} test_state;

/* Free what it holds, and make it a new, empty state. */
void test_state_reset(test_state *state);
void test_state_free(test_state *state);

/* Add the shard with a blank buffer. The result lasts as long as the state. */
test_shard *test_state_add(test_state *state, test_shard shard);

void test_state_fill(const test_state *state, uint64_t generation);

/* The first shard that does not hold that generation, or NULL. */
const test_shard *test_state_differs(const test_state *state, uint64_t generation);

#endif
