#include "support/shards.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"
#include "support/random.h"

#define FILLER 0xff

test_shard test_renamed(test_shard shard, const char *name) {
    CHECK_BETWEEN(snprintf(shard.name, sizeof shard.name, "%s", name), 0, sizeof shard.name - 1);
    return shard;
}

test_shard test_whole(const char *name, cairn_dtype dtype, int ndim, const uint64_t *shape) {
    test_shard shard = {.seed = test_hash(0, name, strlen(name)), .dtype = dtype, .ndim = ndim};
    CHECK_BETWEEN(ndim, 0, TEST_MAX_AXES);
    for (int axis = 0; axis < ndim; axis++) shard.shape[axis] = shard.extent[axis] = shape[axis];
    return test_renamed(shard, name);
}

test_shard test_slice(test_shard shard, int axis, uint64_t offset, uint64_t extent) {
    shard.offset[axis] = offset;
    shard.extent[axis] = extent;
    return shard;
}

test_shard test_drifting(test_shard shard) {
    shard.drifts = true;
    return shard;
}

static uint64_t least(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

test_shard test_split(test_shard shard, int axis, int part, int parts) {
    uint64_t length = shard.shape[axis];
    uint64_t step = (length + (uint64_t)parts - 1) / (uint64_t)parts;
    uint64_t offset = least(step * (uint64_t)part, length);
    return test_slice(shard, axis, offset, least(step, length - offset));
}

size_t test_shard_bytes(const test_shard *shard) {
    uint64_t bits = cairn_dtype_bits(shard->dtype);
    for (int axis = 0; axis < shard->ndim; axis++) bits *= shard->extent[axis];
    return bits / 8;
}

cairn_shard test_describe(const test_shard *shard) {
    return (cairn_shard){.size = sizeof(cairn_shard),
                         .name = shard->name,
                         .dtype = shard->dtype,
                         .ndim = shard->ndim,
                         .shape = shard->shape,
                         .offset = shard->offset,
                         .extent = shard->extent,
                         .data = shard->data,
                         .sharing = shard->sharing};
}

/* Eight bytes of a tensor are (noise & keep) | set. */
typedef struct pattern {
    uint64_t seed;
    uint64_t keep;
    uint64_t set;
    uint64_t lasting_seed; /* For the words that a drifting shard has in all generations. */
    uint64_t phase;
} pattern;

/* A generation has noise of its own in the first of every so many words, and in one other. */
enum { DRIFT_PERIOD = 100 };

static uint64_t noise(pattern from, uint64_t word) {
    if (from.lasting_seed == from.seed) return test_mix(from.seed + word);
    bool is_own = word % DRIFT_PERIOD == 0 || word % DRIFT_PERIOD == from.phase;
    return test_mix((is_own ? from.seed : from.lasting_seed) + word);
}

/* A float whose highest exponent bit is clear is finite, but for the "negative zero" that the
 * FNUZ types use as NaN. */
static pattern pattern_of(const test_shard *shard, uint64_t generation) {
    pattern result = {.seed = test_mix(shard->seed + generation), .keep = UINT64_MAX};
    result.lasting_seed = shard->drifts ? shard->seed : result.seed;
    result.phase = generation % DRIFT_PERIOD;
    unsigned bits = cairn_dtype_bits(shard->dtype);
    if (shard->dtype == CAIRN_BOOL) result.keep = UINT64_C(0x0101010101010101);
    if (shard->dtype == CAIRN_C64 || shard->dtype == CAIRN_C128) bits /= 2;
    if (shard->dtype >= CAIRN_F16 && bits >= 8) {
        for (unsigned top = bits - 2; top < 64; top += bits) result.keep &= ~(UINT64_C(1) << top);
    }
    if (shard->dtype == CAIRN_F8_E4M3FNUZ || shard->dtype == CAIRN_F8_E5M2FNUZ)
        result.set = UINT64_C(0x0101010101010101);
    if (generation == TEST_BLANK) memset(&result.set, FILLER, sizeof result.set);
    return result;
}

/* Write or compare bytes [first, first + length) of the global tensor. */
static bool visit_run(pattern from, uint64_t first, size_t length, uint8_t *data, bool write) {
    for (size_t done = 0; done < length;) {
        uint64_t at = first + done;
        uint64_t word = (noise(from, at / 8) & from.keep) | from.set;
        const uint8_t *right = (const uint8_t *)&word + at % 8;
        size_t count = least(8 - at % 8, length - done);
        if (count == 8) { /* A constant length lets the compiler drop the call. */
            if (write) memcpy(data + done, &word, 8);
            if (memcmp(data + done, &word, 8) != 0) return false;
        } else {
            if (write) memcpy(data + done, right, count);
            if (memcmp(data + done, right, count) != 0) return false;
        }
        done += count;
    }
    return true;
}

/* The position in the global tensor of the box's nth element. */
static uint64_t global_index(const test_shard *shard, uint64_t nth) {
    uint64_t index = 0;
    uint64_t stride = 1;
    for (int axis = shard->ndim - 1; axis >= 0; axis--) {
        index += (shard->offset[axis] + nth % shard->extent[axis]) * stride;
        nth /= shard->extent[axis];
        stride *= shard->shape[axis];
    }
    return index;
}

static bool visit(const test_shard *shard, uint64_t generation, bool write) {
    uint64_t bits = cairn_dtype_bits(shard->dtype);
    uint64_t run = 1;
    for (int axis = shard->ndim - 1; axis >= 0; axis--) {
        run *= shard->extent[axis];
        if (shard->extent[axis] != shard->shape[axis]) break;
    }
    pattern from = pattern_of(shard, generation);
    size_t bytes = test_shard_bytes(shard);
    for (uint64_t nth = 0; nth * bits / 8 < bytes; nth += run) {
        if (!visit_run(from, global_index(shard, nth) * bits / 8, run * bits / 8,
                       (uint8_t *)shard->data + nth * bits / 8, write))
            return false;
    }
    return true;
}

void test_shard_fill(const test_shard *shard, uint64_t generation) {
    (void)visit(shard, generation, true);
}

bool test_shard_holds(const test_shard *shard, uint64_t generation) {
    return visit(shard, generation, false);
}

void test_state_free(test_state *state) {
    cairn_state_free(state->handle);
    for (size_t i = 0; i < state->count; i++) {
        free(state->shards[i]->data);
        free(state->shards[i]);
    }
    free((void *)state->shards);
    *state = (test_state){0};
}

void test_state_reset(test_state *state) {
    test_state_free(state);
    CHECK(cairn_state_new(&state->handle, NULL) == CAIRN_OK);
}

test_shard *test_state_add(test_state *state, test_shard shard) {
    test_shard **shards =
        (test_shard **)realloc((void *)state->shards, (state->count + 1) * sizeof(test_shard *));
    CHECK(shards != NULL);
    state->shards = shards;

    test_shard *kept = shards[state->count++] = test_alloc(sizeof *kept);
    size_t bytes = test_shard_bytes(&shard);
    *kept = shard;
    kept->data = bytes ? memset(test_alloc(bytes), FILLER, bytes) : NULL;

    cairn_error error;
    cairn_shard described = test_describe(kept);
    if (cairn_state_add(state->handle, &described, &error) != CAIRN_OK) FAIL("%s", error.message);
    return kept;
}

void test_state_fill(const test_state *state, uint64_t generation) {
    for (size_t i = 0; i < state->count; i++) test_shard_fill(state->shards[i], generation);
}

const test_shard *test_state_differs(const test_state *state, uint64_t generation) {
    for (size_t i = 0; i < state->count; i++) {
        if (!test_shard_holds(state->shards[i], generation)) return state->shards[i];
    }
    return NULL;
}
