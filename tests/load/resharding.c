/* Random tensors, saved under random tilings and loaded under others, against a plain loop. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define MAX_RANKS 5
#define MAX_TENSORS 5
#define TRIALS 60
#define SAVES 3

/* Every rank draws the same numbers, and keeps the boxes that fall to it. */
typedef struct random_trial {
    test_rank *me;
    test_random random;
    test_text store;
    int nodes; /* That have been saved to. */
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

/* Give some tensors new bytes from some point on: noise, or bytes that compress. */
static void change_tensors(random_trial *trial, bool all) {
    for (size_t i = 0; i < trial->count; i++) {
        if (!all && draw(trial, 2)) continue;
        uint8_t *data = trial->tensors[i].data;
        size_t bytes = test_shard_bytes(&trial->tensors[i]);
        size_t first = all ? 0 : draw(trial, bytes);
        uint8_t mask = draw(trial, 2) ? 0xff : 0x11;
        test_random_bytes(&trial->random, data + first, bytes - first);
        for (size_t at = first; at < bytes; at++) data[at] &= mask;
    }
}

/* Start a job whose ranks see all the store's nodes between them. Ranks may share a node, have
 * several, or bring an empty one. Returns whether this rank is in the job. */
static bool open_job(random_trial *trial, bool saves) {
    test_rank *me = trial->me;
    int groups = 1 + (int)draw(trial, (uint64_t)me->ranks);
    int first = (me->rank + (int)draw(trial, MAX_RANKS)) % groups;
    cairn_options options = {.size = sizeof options,
                             .retention = OPTIONS(cairn_retention, .keep_last = 1)};
    options.threads = 1 + (unsigned)draw(trial, 3);
    options.copies = 1 + (unsigned)draw(trial, groups > 1 ? 2 : 1);
    options.compress = draw(trial, 3) == 0;
    if (saves && groups > trial->nodes) trial->nodes = groups;
    if (me->rank >= me->ranks) return false;

    test_text paths[MAX_RANKS];
    const char *further[MAX_RANKS];
    options.directories = further;
    for (int node = first + groups; node < trial->nodes; node += groups) {
        paths[node] = test_format("%s/node%d", trial->store.text, node);
        further[options.directory_count++] = paths[node].text;
    }
    test_open_at(me, test_format("%s/node%d", trial->store.text, first).text, &options);
    return true;
}

/* The same `tiling` gives the same ranks the same boxes, so that chunks can be reused. */
static void save_job(random_trial *trial, uint64_t tiling) {
    test_random others = trial->random;
    trial->random.state = tiling;
    test_restart(trial->me, 1 + (int)draw(trial, MAX_RANKS));
    for (size_t i = 0; i < trial->count; i++) tile(trial, trial->tensors[i], 4);
    trial->random = others;
    if (!open_job(trial, true)) return;
    visit_state(trial, true);
    test_save_as_is(trial->me, 1);
}

static void load_job(random_trial *trial) {
    test_rank *me = trial->me;
    test_restart(me, 1 + (int)draw(trial, MAX_RANKS));
    for (size_t i = 0; i < trial->count; i++) {
        if (draw(trial, 3) == 0)
            scatter(trial, trial->tensors[i]);
        else
            tile(trial, trial->tensors[i], 3);
    }
    if (!open_job(trial, false)) return;
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    visit_state(trial, false);
}

static void run_trial(test_rank *me, uint64_t seed) {
    random_trial trial = {me, {test_mix(seed)}, .store = test_format("%" PRIu64, seed)};
    test_context("seed %" PRIu64, seed);
    trial.count = 1 + draw(&trial, MAX_TENSORS);
    for (size_t i = 0; i < trial.count; i++) trial.tensors[i] = draw_tensor(&trial, i);

    uint64_t tiling = 0;
    for (int save = 0; save < SAVES; save++) {
        if (save == 0 || draw(&trial, 2)) tiling = test_random_next(&trial.random);
        change_tensors(&trial, save == 0);
        save_job(&trial, tiling);
        load_job(&trial);
    }
    for (size_t i = 0; i < trial.count; i++) free(trial.tensors[i].data);
    if (test_restart(me, 1)) test_remove_tree(trial.store.text);
}

static void any_tiling_loads_as_any_other(test_rank *me) {
    for (uint64_t trial = 0; trial < TRIALS; trial++) run_trial(me, test_seed(1) + trial);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST_ON(MAX_RANKS, any_tiling_loads_as_any_other)};
    return TEST_MAIN(tests, argc, argv);
}
