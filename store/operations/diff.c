/* The two listings settle most tensors. The rest are loaded from both versions, a
 * batch of flat ranges at a time, which hides how either was sharded. Every rank loads the same
 * ranges, so all take the same steps and reach the same answer with nothing more to exchange. */
#include "operations/diff.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/result.h"
#include "kernels/cast.h"
#include "kernels/dtype.h"
#include "load/load.h"
#include "operations/query.h"

enum { BEFORE, AFTER, SIDES };
enum { BATCH_BYTES = 32 << 20, BATCH_RANGES = 1 << 14, BLOCK_NUMBERS = 1024 };

/* In place of a saved rank: the tensors that are not per-rank. */
enum { SHARED = -1 };

/* Elements [first, first + count) of a tensor, or of one rank's part of it. */
struct range {
    cairn_change *change;
    const uint64_t *shape;
    uint64_t first;
    uint64_t count;
    size_t bytes;
};

struct diff {
    cairn_store *store;
    bool measure;
    cairn_listing *listings[SIDES];
    cairn_change *changes;
    size_t count;

    int saved_rank; /* Whose parts the batch holds. */
    struct range *ranges;
    size_t range_count;
    size_t batch_bytes;
    unsigned char *buffers[SIDES];
    size_t capacity;
};

/* ---- What the listings tell ------------------------------------------------------------------ */

static bool same_shape(int ndim, const uint64_t *a, const uint64_t *b) {
    return ndim == 0 || memcmp(a, b, (size_t)ndim * sizeof *a) == 0;
}

static bool same_ranks(const cairn_tensor_info *a, const cairn_tensor_info *b) {
    bool same = a->part_count == b->part_count;
    for (size_t i = 0; i < a->part_count && same; i++)
        same = a->parts[i]->rank == b->parts[i]->rank;
    return same;
}

static bool same_shapes(const cairn_tensor_info *a, const cairn_tensor_info *b) {
    bool same = a->ndim == b->ndim && same_shape(a->ndim, a->shape, b->shape);
    for (size_t i = 0; i < a->part_count && same; i++) {
        same = same_shape(a->ndim, a->parts[i]->shape, b->parts[i]->shape);
    }
    return same;
}

static bool same_number(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

/* The norm is left out: its rounding depends on the sharding. */
static bool statistics_differ(const cairn_statistics *a, const cairn_statistics *b) {
    if (a == NULL || b == NULL) return false;
    return a->nans != b->nans || a->infinities != b->infinities || !same_number(a->min, b->min) ||
           !same_number(a->max, b->max);
}

/* CAIRN_UNCHANGED here means that only the bytes can tell. */
static cairn_change_kind first_guess(const cairn_tensor_info *a, const cairn_tensor_info *b,
                                     bool measure) {
    if (a == NULL) return CAIRN_ADDED;
    if (b == NULL) return CAIRN_REMOVED;
    if (a->is_value != b->is_value) return CAIRN_RETYPED;
    if (!same_ranks(a, b)) return CAIRN_RESHAPED;
    if (a->is_value && a->tag != b->tag) return CAIRN_RETYPED;
    if (!same_shapes(a, b)) return a->is_value ? CAIRN_CHANGED : CAIRN_RESHAPED;
    if (a->dtype != b->dtype) return CAIRN_RETYPED;
    bool differ = !measure && statistics_differ(a->statistics, b->statistics);
    return differ ? CAIRN_CHANGED : CAIRN_UNCHANGED;
}

static void add_change(struct diff *diff, const cairn_tensor_info *before,
                       const cairn_tensor_info *after) {
    cairn_change_kind kind = first_guess(before, after, diff->measure);
    bool measured = diff->measure && kind == CAIRN_UNCHANGED && dtype_has_statistics(after->dtype);
    double size = measured ? 0 : NAN;
    diff->changes[diff->count++] = (cairn_change){
        .kind = kind, .before = before, .after = after, .largest = size, .norm = size};
}

/* Tensors of one version, in the order of their canonical and then their saved names. */
struct run {
    const cairn_tensor_info **items;
    size_t count;
};

static int by_names(const void *left, const void *right) {
    const cairn_tensor_info *a = *(const cairn_tensor_info *const *)left;
    const cairn_tensor_info *b = *(const cairn_tensor_info *const *)right;
    int order = strcmp(a->canonical, b->canonical);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static struct run sorted_run(struct arena *arena, const cairn_listing *listing) {
    struct run run = {.items = arena_new(arena, const cairn_tensor_info *, listing->count)};
    if (run.items == NULL) return run;
    for (; run.count < listing->count; run.count++)
        run.items[run.count] = listing->items[run.count];
    qsort(run.items, run.count, sizeof *run.items, by_names);
    return run;
}

static struct run take_namesakes(struct run *rest, const char *canonical) {
    struct run run = {.items = rest->items};
    while (run.count < rest->count && strcmp(run.items[run.count]->canonical, canonical) == 0) {
        run.count++;
    }
    rest->items += run.count;
    rest->count -= run.count;
    return run;
}

/* As in a load, several names with one canonical name match only if both sides have the same. */
static void pair_namesakes(struct diff *diff, struct run before, struct run after) {
    bool match = before.count == after.count;
    for (size_t i = 0; match && before.count > 1 && i < before.count; i++) {
        match = strcmp(before.items[i]->name, after.items[i]->name) == 0;
    }
    for (size_t i = 0; i < before.count; i++) {
        add_change(diff, before.items[i], match ? after.items[i] : NULL);
    }
    for (size_t i = 0; !match && i < after.count; i++) add_change(diff, NULL, after.items[i]);
}

static void pair_tensors(struct diff *diff, struct run before, struct run after) {
    while (before.count > 0 || after.count > 0) {
        bool before_first =
            after.count == 0 || (before.count > 0 && by_names(before.items, after.items) < 0);
        const char *canonical = (before_first ? before : after).items[0]->canonical;
        pair_namesakes(diff, take_namesakes(&before, canonical), take_namesakes(&after, canonical));
    }
}

/* ---- Comparing bytes ------------------------------------------------------------------------- */

static uint64_t count_differing(const unsigned char *a, const unsigned char *b, size_t bytes,
                                size_t width) {
    uint64_t count = 0;
    for (size_t at = 0; at < bytes; at += width) {
        unsigned differ = 0;
        for (size_t i = at; i < at + width; i++) differ |= a[i] ^ b[i];
        count += differ != 0;
    }
    return count;
}

/* A number that becomes, or ceases to be, NaN or infinite has changed infinitely. */
static void measure_block(cairn_change *change, const unsigned char *a, const unsigned char *b,
                          size_t count) {
    cairn_dtype dtype = change->after->dtype;
    if (!dtype_is_float(dtype)) dtype = dtype == CAIRN_C64 ? CAIRN_F32 : CAIRN_F64;
    double steps[BLOCK_NUMBERS];
    double after[BLOCK_NUMBERS];
    cast_floats(CAIRN_F64, steps, dtype, a, count);
    cast_floats(CAIRN_F64, after, dtype, b, count);
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        double step = same_number(steps[i], after[i]) ? 0 : fabs(after[i] - steps[i]);
        steps[i] = isnan(step) ? INFINITY : step;
        if (steps[i] > largest) largest = steps[i];
    }
    /* Scaled, so that the squares neither overflow nor vanish. */
    double sum = 1;
    if (largest > 0 && isfinite(largest)) {
        sum = 0;
        for (size_t i = 0; i < count; i++) sum += (steps[i] / largest) * (steps[i] / largest);
    }
    change->largest = fmax(change->largest, largest);
    change->norm = hypot(change->norm, largest * sqrt(sum));
}

static void compare_range(const struct range *range, const unsigned char *a, const unsigned char *b,
                          bool measure) {
    if (memcmp(a, b, range->bytes) == 0) return;
    cairn_change *change = range->change;
    change->kind = CAIRN_CHANGED;
    if (!measure) return;
    cairn_dtype dtype = change->after->dtype;
    change->elements += count_differing(a, b, range->bytes, (cairn_dtype_bits(dtype) + 7) / 8);
    size_t word = dtype_word_size(dtype);
    for (size_t at = 0; at < range->bytes && dtype_has_statistics(dtype);
         at += BLOCK_NUMBERS * word) {
        size_t left = (range->bytes - at) / word;
        measure_block(change, a + at, b + at, left < BLOCK_NUMBERS ? left : BLOCK_NUMBERS);
    }
}

/* ---- Loading batches ------------------------------------------------------------------------- */

static cairn_status describe_batch(struct diff *diff, int side, cairn_state *state,
                                   cairn_error *error) {
    if (diff->buffers[side] == NULL) diff->buffers[side] = malloc(diff->capacity);
    unsigned char *data = diff->buffers[side];
    cairn_status status = data != NULL ? CAIRN_OK : fail_memory(error);
    for (size_t i = 0; i < diff->range_count && status == CAIRN_OK; i++) {
        const struct range *range = &diff->ranges[i];
        const cairn_tensor_info *tensor =
            side == BEFORE ? range->change->before : range->change->after;
        const cairn_shard shard = {.size = sizeof shard,
                                   .name = tensor->name,
                                   .dtype = tensor->dtype,
                                   .ndim = tensor->ndim,
                                   .shape = range->shape,
                                   .data = data};
        status = state_add_flat(state, &shard, range->first, range->count, error);
        data += range->bytes;
    }
    return status;
}

static cairn_status load_batch(struct diff *diff, int side, cairn_error *error) {
    struct selector selector = {.kind = SELECT_ID,
                                .number = strtoull(diff->listings[side]->version->id, NULL, 16)};
    cairn_load_options options = {.size = sizeof options, .exact = true, .peek = true};
    if (diff->saved_rank != SHARED) {
        options.per_rank = CAIRN_PER_RANK_FROM;
        options.from_rank = diff->saved_rank;
    }
    cairn_store *store = diff->store;
    cairn_state state = {0};
    cairn_status status =
        group_vote(handle_group(store->handle), describe_batch(diff, side, &state, error), error);
    if (status == CAIRN_OK)
        status = load_selected(store->committer, store->archive, &selector, &state, &options, NULL,
                               error);
    state_clear(&state);
    return status;
}

static cairn_status compare_batch(struct diff *diff, cairn_error *error) {
    if (diff->range_count == 0) return CAIRN_OK;
    cairn_status status = load_batch(diff, BEFORE, error);
    if (status == CAIRN_OK) status = load_batch(diff, AFTER, error);
    size_t at = 0;
    for (size_t i = 0; i < diff->range_count && status == CAIRN_OK; i++) {
        compare_range(&diff->ranges[i], diff->buffers[BEFORE] + at, diff->buffers[AFTER] + at,
                      diff->measure);
        at += diff->ranges[i].bytes;
    }
    diff->range_count = 0;
    diff->batch_bytes = 0;
    return status;
}

/* The fewest elements at whose multiples a flat range becomes boxes that end between bytes. */
static uint64_t cutting_unit(const cairn_tensor_info *tensor, const uint64_t *shape) {
    uint64_t bits = cairn_dtype_bits(tensor->dtype);
    uint64_t unit = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        uint64_t steps = 1;
        while (unit * steps * bits % 8 != 0) steps *= 2;
        if (shape[axis] % steps == 0) return unit * steps;
        unit *= shape[axis];
    }
    return unit;
}

/* Only a packed tensor with odd axes can have a unit larger than a batch. The batch is empty. */
static void grow_buffers(struct diff *diff, size_t capacity) {
    for (int side = 0; side < SIDES; side++) {
        free(diff->buffers[side]);
        diff->buffers[side] = NULL;
    }
    diff->capacity = capacity;
}

static bool is_open(const struct diff *diff, const cairn_change *change) {
    if (change->kind == CAIRN_UNCHANGED) return true;
    return diff->measure && change->kind == CAIRN_CHANGED && change->elements > 0;
}

static cairn_status queue_ranges(struct diff *diff, cairn_change *change, const uint64_t *shape,
                                 uint64_t bytes, cairn_error *error) {
    if (bytes == 0) return CAIRN_OK;
    uint64_t unit = cutting_unit(change->after, shape);
    uint64_t unit_bytes = unit * cairn_dtype_bits(change->after->dtype) / 8;
    uint64_t units = bytes / unit_bytes;
    cairn_status status = CAIRN_OK;
    for (uint64_t done = 0; done < units && status == CAIRN_OK && is_open(diff, change);) {
        uint64_t room = (diff->capacity - diff->batch_bytes) / unit_bytes;
        uint64_t taken = room < units - done ? room : units - done;
        if (taken == 0 || diff->range_count == BATCH_RANGES) {
            status = compare_batch(diff, error);
            if (unit_bytes > diff->capacity) grow_buffers(diff, unit_bytes);
            continue;
        }
        diff->ranges[diff->range_count++] = (struct range){.change = change,
                                                           .shape = shape,
                                                           .first = done * unit,
                                                           .count = taken * unit,
                                                           .bytes = taken * unit_bytes};
        diff->batch_bytes += taken * unit_bytes;
        done += taken;
    }
    return status;
}

static const cairn_rank_part *part_of(const cairn_tensor_info *tensor, int rank) {
    for (size_t i = 0; i < tensor->part_count; i++) {
        if (tensor->parts[i]->rank == rank) return tensor->parts[i];
    }
    return NULL;
}

static cairn_status compare_rank(struct diff *diff, int saved_rank, cairn_error *error) {
    diff->saved_rank = saved_rank;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < diff->count && status == CAIRN_OK; i++) {
        cairn_change *change = &diff->changes[i];
        if (!is_open(diff, change)) continue;
        const cairn_tensor_info *tensor = change->after;
        const cairn_rank_part *part = part_of(tensor, saved_rank);
        if (part != NULL) {
            status = queue_ranges(diff, change, part->shape, part->bytes, error);
        } else if (saved_rank == SHARED && tensor->part_count == 0) {
            status = queue_ranges(diff, change, tensor->shape, tensor->bytes, error);
        }
    }
    return status == CAIRN_OK ? compare_batch(diff, error) : status;
}

/* ---- The whole ------------------------------------------------------------------------------- */

static cairn_status inspect(struct diff *diff, int side, const struct selector *selector,
                            cairn_error *error) {
    cairn_status status = query_inspect(diff->store, selector, &diff->listings[side], error);
    if (status != CAIRN_OK) return status;
    const cairn_version_info *version = diff->listings[side]->version;
    if (version->has_data) return CAIRN_OK;
    return fail(error, CAIRN_NOT_FOUND,
                "cannot compare @%" PRIu64 " (iteration %" PRIu64
                "): its data was pruned; only its metrics and statistics remain",
                version->version, version->iteration);
}

/* Local. The changes point into the listings, which the result is to adopt. */
static cairn_status prepare(struct diff *diff, cairn_changes **changes, cairn_error *error) {
    cairn_changes *result = *changes = result_new(sizeof *result);
    if (result == NULL) return fail_memory(error);
    struct arena *arena = result_arena(result);
    struct run before = sorted_run(arena, diff->listings[BEFORE]);
    struct run after = sorted_run(arena, diff->listings[AFTER]);
    diff->changes = arena_new(arena, cairn_change, before.count + after.count);
    const cairn_change **items = arena_new(arena, const cairn_change *, before.count + after.count);
    diff->ranges = calloc(BATCH_RANGES, sizeof *diff->ranges);
    if (!before.items || !after.items || !diff->changes || !items || !diff->ranges) {
        return fail_memory(error);
    }
    pair_tensors(diff, before, after);
    for (size_t i = 0; i < diff->count; i++) items[i] = &diff->changes[i];
    *result = (cairn_changes){.before = diff->listings[BEFORE]->version,
                              .after = diff->listings[AFTER]->version,
                              .count = diff->count,
                              .items = items};
    return CAIRN_OK;
}

static cairn_status compare(struct diff *diff, cairn_error *error) {
    const cairn_version_info *after = diff->listings[AFTER]->version;
    if (diff->listings[BEFORE]->version->version == after->version) return CAIRN_OK;
    cairn_status status = CAIRN_OK;
    for (int rank = SHARED; rank < after->ranks && status == CAIRN_OK; rank++) {
        status = compare_rank(diff, rank, error);
    }
    return status;
}

static cairn_status run_diff(struct diff *diff, const struct selector *before,
                             const struct selector *after, cairn_changes **result,
                             cairn_error *error) {
    cairn_status status = inspect(diff, BEFORE, before, error);
    if (status == CAIRN_OK) status = inspect(diff, AFTER, after, error);
    if (status == CAIRN_OK)
        status = group_vote(handle_group(diff->store->handle), prepare(diff, result, error), error);
    if (status == CAIRN_OK) status = compare(diff, error);
    for (int side = 0; side < SIDES; side++) {
        free(diff->buffers[side]);
        if (status == CAIRN_OK) {
            result_adopt(*result, diff->listings[side]);
        } else {
            result_free(diff->listings[side]);
        }
    }
    free(diff->ranges);
    return status;
}

cairn_status diff_versions(cairn_store *store, const struct selector *before,
                           const struct selector *after, bool measure, cairn_changes **changes,
                           cairn_error *error) {
    struct diff diff = {.store = store, .measure = measure, .capacity = BATCH_BYTES};
    cairn_changes *result = NULL;
    cairn_status status = run_diff(&diff, before, after, &result, error);
    *changes = result_if(status, result);
    return status;
}
