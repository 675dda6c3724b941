/* Random tensors, saved under random tilings and loaded under others, against a plain loop. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define MAX_RANKS 5
#define MAX_TENSORS 5
#define TRIALS 150

/* Every rank draws the same numbers, and keeps the boxes that fall to it. */
typedef struct random_trial {
    test_rank *me;
    test_random random;
    size_t count;
    test_shard tensors[MAX_TENSORS]; /* Whole, with their data. */
} random_trial;

static uint64_t draw(random_trial *trial, uint64_t limit) {
    return test_random_below(&trial->random, limit);
}

static test_shard draw_tensor(random_trial *trial, size_t number) {
    const cairn_dtype dtypes[] = {CAIRN_U8, CAIRN_BF16, CAIRN_F32, CAIRN_I64, CAIRN_C128};
    uint64_t shape[4];
    int ndim = (int)draw(trial, COUNT(shape) + 1);
    for (int axis = 0; axis < ndim; axis++) shape[axis] = draw(trial, 40) ? 1 + draw(trial, 7) : 0;
    test_shard whole = test_whole(test_format("t%zu", number).text,
                                  dtypes[draw(trial, COUNT(dtypes))], ndim, shape);

    /* Now and then, one that spans chunks. */
    size_t bytes = test_shard_bytes(&whole);
    if (ndim > 0 && bytes > 0 && draw(trial, 16) == 0) {
        uint64_t axis = draw(trial, (uint64_t)ndim);
        whole.extent[axis] = whole.shape[axis] *= (MIB + draw(trial, 3 * MIB)) / bytes;
        bytes = test_shard_bytes(&whole);
    }
    whole.data = test_alloc(bytes);
    test_random_bytes(&trial->random, whole.data, bytes);
    return whole;
}

/* Copy a box out of its tensor, or compare it, one element at a time. */
static void visit_elements(const test_shard *whole, const test_shard *box, bool copy) {
    size_t width = cairn_dtype_bits(box->dtype) / 8;
    size_t bytes = test_shard_bytes(box);
    uint64_t at[TEST_MAX_AXES] = {0};
    for (size_t done = 0; done < bytes; done += width) {
        uint64_t index = 0;
        for (int axis = 0; axis < box->ndim; axis++)
            index = index * box->shape[axis] + box->offset[axis] + at[axis];
        const char *element = (const char *)whole->data + index * width;
        if (copy)
            memcpy((char *)box->data + done, element, width);
        else if (memcmp((char *)box->data + done, element, width) != 0)
            FAIL("element %" PRIu64 " of \"%s\" is wrong", index, box->name);
        for (int axis = box->ndim - 1; axis >= 0 && ++at[axis] == box->extent[axis]; axis--)
            at[axis] = 0;
    }
}

static void visit_state(const random_trial *trial, bool copy) {
    for (size_t i = 0; i < trial->me->state.count; i++) {
        const test_shard *box = trial->me->state.shards[i];
        visit_elements(&trial->tensors[box->name[1] - '0'], box, copy);
    }
}

/* Give a box to one rank or, sometimes, to several. */
static void deal(random_trial *trial, test_shard box) {
    uint64_t ranks = (uint64_t)trial->me->ranks;
    uint64_t holders = UINT64_C(1) << draw(trial, ranks);
    if (draw(trial, 4) == 0) holders |= draw(trial, UINT64_C(1) << ranks);
    if (holders >> trial->me->rank & 1) test_add(trial->me, box);
}

/* Cut a box again and again, on any axis and anywhere, its ends included. */
static void tile(random_trial *trial, test_shard box, int depth) {
    if (box.ndim == 0 || depth == 0 || draw(trial, 5) == 0) {
        deal(trial, box);
        return;
    }
    int axis = (int)draw(trial, (uint64_t)box.ndim);
    uint64_t cut = draw(trial, box.extent[axis] + 1);
    tile(trial, test_slice(box, axis, box.offset[axis], cut), depth - 1);
    tile(trial, test_slice(box, axis, box.offset[axis] + cut, box.extent[axis] - cut), depth - 1);
}

/* A load need not cover a tensor, and the boxes of different ranks may overlap. */
static void scatter(random_trial *trial, test_shard whole) {
    for (int rank = 0; rank < trial->me->ranks; rank++) {
        test_shard box = whole;
        for (int axis = 0; axis < box.ndim; axis++) {
            uint64_t offset = draw(trial, box.shape[axis]);
            box = test_slice(box, axis, offset,
                             box.shape[axis] - offset - draw(trial, box.shape[axis] - offset));
        }
        if (rank == trial->me->rank) test_add(trial->me, box);
    }
}

static void save_job(random_trial *trial, const char *store, int nodes) {
    test_rank *me = trial->me;
    cairn_options options = {.size = sizeof options, .threads = 1 + (unsigned)draw(trial, 3)};
    options.copies = 1 + (unsigned)draw(trial, nodes > 1 ? 2 : 1);
    options.compress = draw(trial, 4) == 0;
    for (size_t i = 0; i < trial->count; i++) tile(trial, trial->tensors[i], 4);
    if (me->rank >= me->ranks) return;

    visit_state(trial, true);
    test_open_at(me, test_format("%s/node%d", store, me->rank % nodes).text, &options);
    test_save_as_is(me, 1);
}

/* The nodes are dealt round from a random rank, so a rank may get several, or an empty one. */
static void load_job(random_trial *trial, const char *store, int nodes) {
    test_rank *me = trial->me;
    int first = (me->rank + (int)draw(trial, MAX_RANKS)) % me->ranks;
    for (size_t i = 0; i < trial->count; i++) {
        if (draw(trial, 3) == 0)
            scatter(trial, trial->tensors[i]);
        else
            tile(trial, trial->tensors[i], 3);
    }
    if (me->rank >= me->ranks) return;

    test_text paths[MAX_RANKS];
    const char *further[MAX_RANKS];
    cairn_options options = {.size = sizeof options, .directories = further};
    for (int node = first + me->ranks; node < nodes; node += me->ranks) {
        paths[node] = test_format("%s/node%d", store, node);
        further[options.directory_count++] = paths[node].text;
    }
    test_open_at(me, test_format("%s/node%d", store, first).text, &options);
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    visit_state(trial, false);
}

static void any_tiling_loads_as_any_other(test_rank *me) {
    for (uint64_t seed = test_seed(1), end = seed + TRIALS; seed < end; seed++) {
        random_trial trial = {.me = me, .random = {test_mix(seed)}};
        test_context("seed %" PRIu64, seed);
        trial.count = 1 + draw(&trial, MAX_TENSORS);
        for (size_t i = 0; i < trial.count; i++) trial.tensors[i] = draw_tensor(&trial, i);

        test_restart(me, 1 + (int)draw(&trial, MAX_RANKS));
        if (me->rank == 0) test_remove_tree(test_format("%" PRIu64, seed - 1).text);
        test_text store = test_format("%" PRIu64, seed);
        int nodes = 1 + (int)draw(&trial, (uint64_t)me->ranks);
        save_job(&trial, store.text, nodes);
        for (int job = 0; job < 2; job++) {
            test_restart(me, 1 + (int)draw(&trial, MAX_RANKS));
            load_job(&trial, store.text, nodes);
        }
        for (size_t i = 0; i < trial.count; i++) free(trial.tensors[i].data);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST_ON(MAX_RANKS, any_tiling_loads_as_any_other)};
    return TEST_MAIN(tests, argc, argv);
}
