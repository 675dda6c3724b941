/* The listings of the two versions classify many tensors (diff_pairing.h). The rest are loaded from
 * both versions in batches of flat ranges, so it does not matter how either was sharded. Every rank
 * loads the same ranges, so all take the same steps and reach the same answer. */
#include "operations/diff.h"

#include <stdlib.h>

#include "base/result.h"
#include "load/load.h"
#include "operations/diff_measure.h"
#include "operations/diff_pairing.h"
#include "operations/hold.h"
#include "operations/query.h"

enum { BEFORE, AFTER, SIDES };
enum { BATCH_BYTES = 32 << 20, BATCH_RANGES = 1 << 14 };

/* For `saved_rank`: the batch holds tensors that are not per-rank. */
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
    uint64_t held[SIDES]; /* The versions' ids, or 0. */
    cairn_change *changes;
    size_t count;

    int saved_rank; /* The saved rank whose per-rank state the batch holds, or SHARED. */
    struct range *ranges;
    size_t range_count;
    size_t batch_bytes;
    unsigned char *buffers[SIDES];
    size_t capacity;
};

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

static void compare_range(const struct range *range, const unsigned char *before,
                          const unsigned char *after, bool measure) {
    if (memcmp(before, after, range->bytes) == 0) return;
    range->change->kind = CAIRN_CHANGED;
    if (measure) diff_measure(range->change, before, after, range->bytes);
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

/* The smallest number of elements at whose multiples the flattened tensor can be split into boxes
 * that end on byte boundaries. It is 1 except for dtypes that are smaller than a byte. */
static uint64_t split_unit(const cairn_tensor_info *tensor, const uint64_t *shape) {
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

/* Call this only while the batch is empty. Only a tensor with odd axes and a dtype that is smaller
 * than a byte can need more room than BATCH_BYTES. */
static void grow_buffers(struct diff *diff, size_t capacity) {
    for (int side = 0; side < SIDES; side++) {
        free(diff->buffers[side]);
        diff->buffers[side] = NULL;
    }
    diff->capacity = capacity;
}

static bool needs_comparing(const struct diff *diff, const cairn_change *change) {
    if (change->kind == CAIRN_UNCHANGED) return true;
    return diff->measure && change->kind == CAIRN_CHANGED && change->elements > 0;
}

static cairn_status queue_ranges(struct diff *diff, cairn_change *change, const uint64_t *shape,
                                 uint64_t bytes, cairn_error *error) {
    if (bytes == 0) return CAIRN_OK;
    uint64_t unit = split_unit(change->after, shape);
    uint64_t unit_bytes = unit * cairn_dtype_bits(change->after->dtype) / 8;
    uint64_t units = bytes / unit_bytes;
    cairn_status status = CAIRN_OK;
    for (uint64_t done = 0; done < units && status == CAIRN_OK && needs_comparing(diff, change);) {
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
        if (!needs_comparing(diff, change)) continue;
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

/* ---- Comparing versions ---------------------------------------------------------------------- */

static cairn_status inspect(struct diff *diff, int side, const struct selector *selector,
                            cairn_error *error) {
    const struct version *version = NULL;
    cairn_status status = hold_selected(diff->store, selector, &version, error);
    if (status == CAIRN_NOT_FOUND) error_prefix(error, "cannot compare: ");
    if (status != CAIRN_OK) return status;
    diff->held[side] = version->id;
    struct selector by_id = {.kind = SELECT_ID, .number = version->id};
    return query_inspect(diff->store, &by_id, &diff->listings[side], error);
}

/* Make the result, with the changes that the listings show. Local. The changes point into the
 * listings, so the result must adopt those. */
static cairn_status prepare(struct diff *diff, cairn_changes **changes, cairn_error *error) {
    cairn_changes *result = *changes = result_new(sizeof *result);
    if (result == NULL) return fail_memory(error);
    struct arena *arena = result_arena(result);
    diff->changes = diff_pair_tensors(arena, diff->listings[BEFORE], diff->listings[AFTER],
                                      diff->measure, &diff->count);
    const cairn_change **items = arena_new(arena, const cairn_change *, diff->count);
    diff->ranges = calloc(BATCH_RANGES, sizeof *diff->ranges);
    if (diff->changes == NULL || items == NULL || diff->ranges == NULL) return fail_memory(error);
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
        hold_release(diff->store, diff->held[side]);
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
