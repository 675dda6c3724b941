#include "operations/results.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "base/result.h"
#include "history/partial.h"
#include "history/walk.h"
#include "kernels/dtype.h"
#include "sites/pages.h"

static cairn_names tags_of(struct arena *arena, const struct catalog *catalog, uint64_t number) {
    size_t count = 0;
    for (size_t i = 0; i < catalog->tag_count; i++) count += catalog->tags[i].version == number;
    const char **names = arena_new(arena, const char *, count);
    for (size_t i = 0, found = 0; found < count && !arena->failed; i++) {
        if (catalog->tags[i].version != number) continue;
        names[found++] = arena_string(arena, catalog->tags[i].name);
    }
    if (!arena->failed) sort(names, count, sizeof *names, compare_names);
    return (cairn_names){count, names};
}

const cairn_version_info *describe_version(struct arena *arena, const struct catalog *catalog,
                                           const struct line *line, const struct version *version) {
    enum presence on_nodes = version->data[catalog->is_archive ? OTHER_TIER : OWN_TIER];
    enum presence archived = version->data[catalog->is_archive ? OWN_TIER : OTHER_TIER];
    struct version own = *version;
    version_copy_annotations(arena, &own);
    cairn_version_info info = {.version = version->number,
                               .parent = version->parent,
                               .iteration = version->iteration,
                               .time = version->time,
                               .logical_bytes = version->logical_bytes,
                               .stored_bytes = version->stored_bytes,
                               .ranks = (int)version->ranks,
                               .copies = version->copies,
                               .is_head = version->number == catalog->head,
                               .on_line = line_has(line, version->number),
                               .has_data = version_has_data(catalog, version),
                               .clean = version->clean,
                               .note = own.note,
                               .tags = tags_of(arena, catalog, version->number),
                               .metric_count = own.metric_count,
                               .metrics = own.metrics,
                               .id = arena_string(arena, id_text(version->id).text),
                               .on_nodes = on_nodes == DATA_WHOLE,
                               .archived = archived == DATA_WHOLE,
                               .partial = version_is_partial(catalog, version),
                               .thinned = version_is_thinned(catalog, version),
                               .detached = version->detached};
    info.lost =
        !info.on_nodes && !info.archived && (on_nodes == DATA_MISSING || archived == DATA_MISSING);
    return arena_copy(arena, &info, sizeof info);
}

static const cairn_statistics *describe_statistics(struct arena *arena,
                                                   const struct tensor_record *record) {
    const struct statistics *found = &record->statistics;
    bool any_finite = found->min <= found->max;
    cairn_statistics statistics = {.nans = found->nans,
                                   .infinities = found->infinities,
                                   .min = any_finite ? found->min : (double)NAN,
                                   .max = any_finite ? found->max : (double)NAN,
                                   .norm = found->norm,
                                   .bad = tensor_is_bad(record)};
    return arena_copy(arena, &statistics, sizeof statistics);
}

static const uint64_t *copy_shape(struct arena *arena, int ndim, const uint64_t *shape) {
    return arena_copy(arena, shape, (size_t)ndim * sizeof *shape);
}

static const cairn_rank_part *const *describe_parts(struct arena *arena,
                                                    const struct tensor *tensor) {
    const cairn_rank_part **parts = arena_new(arena, const cairn_rank_part *, tensor->shard_count);
    for (size_t i = 0; parts != NULL && i < tensor->shard_count; i++) {
        const struct shard *shard = &tensor->shards[i];
        cairn_rank_part part = {
            (int)shard->owner,
            copy_shape(arena, tensor->spec.ndim, shard_box(tensor, shard).extent),
            shard_bytes(tensor, shard)};
        parts[i] = arena_copy(arena, &part, sizeof part);
    }
    return parts;
}

const cairn_tensor_info *describe_tensor(struct arena *arena, const struct index *index,
                                         const struct rules *rules, const struct version *version,
                                         const struct tensor *tensor) {
    const struct tensor_spec *spec = &tensor->spec;
    const struct tensor *source = &index->layout.tensors[tensor->source];
    cairn_tensor_info info = {.name = arena_string(arena, spec->name),
                              .version = version->number,
                              .iteration = version->iteration,
                              .dtype = spec->dtype,
                              .ndim = spec->ndim,
                              .shape = copy_shape(arena, spec->ndim, spec->shape),
                              .bytes = tensor_bytes(tensor),
                              .shards = tensor->shard_count,
                              .sharing = spec->sharing,
                              .is_value = spec->is_value,
                              .tag = spec->tag};
    if (info.name != NULL) info.canonical = rules_apply(rules, info.name, arena);
    if (source != tensor) info.tied_to = arena_string(arena, source->spec.name);
    if (dtype_has_statistics(spec->dtype)) {
        info.statistics =
            describe_statistics(arena, &index->table.records[tensor - index->layout.tensors]);
    }
    if (spec->sharing == CAIRN_PER_RANK) {
        info.part_count = tensor->shard_count;
        info.parts = describe_parts(arena, tensor);
    }
    return arena_copy(arena, &info, sizeof info);
}

static bool passes_by_metric(const cairn_log_options *filter, const struct version *version) {
    if (filter->metric == NULL) return true;
    const cairn_metric *metric = version_metric(version, filter->metric);
    return metric != NULL && (filter->above == NULL || metric->value > *filter->above) &&
           (filter->below == NULL || metric->value < *filter->below);
}

/* Fills `items` with pointers. */
static cairn_status list_versions(const struct tier *tier, const cairn_log_options *options,
                                  struct arena *arena, struct buffer *items, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(tier);
    const struct line *line = catalog_line(catalog, arena);
    struct local_pages pages;
    local_pages_begin(&pages, tier);
    struct walk walk = walk_begin(catalog, &pages.source, !options->all);
    if (options->first_iteration != NULL) walk.lowest_iteration = *options->first_iteration;
    if (options->last_iteration != NULL) walk.highest_iteration = *options->last_iteration;
    cairn_status status = CAIRN_OK;
    for (uint64_t listed = 0; options->limit == 0 || listed < options->limit;) {
        const struct version *version = NULL;
        status = walk_next(&walk, &version, error);
        if (version == NULL) break;
        if (!passes_by_metric(options, version)) continue;
        const cairn_version_info *info = describe_version(arena, catalog, line, version);
        put_bytes(items, &info, sizeof(const cairn_version_info *));
        listed++;
    }
    local_pages_end(&pages);
    return status == CAIRN_OK ? buffer_status(items, error) : status;
}

cairn_status describe_history(const cairn_store *store, const cairn_log_options *options,
                              cairn_history **history, cairn_error *error) {
    cairn_history *result = result_new(sizeof *result);
    if (result == NULL) return fail_memory(error);
    struct arena *arena = result_arena(result);
    struct buffer items = {0};
    cairn_status status = list_versions(store->nodes, options, arena, &items, error);
    result->count = buffer_count(&items, const cairn_version_info *);
    result->items = arena_copy(arena, items.data, items.size);
    buffer_free(&items);
    if (status == CAIRN_OK) status = result_status(result, error);
    *history = result_if(status, result);
    return status;
}

cairn_status describe_one_version(const cairn_store *store, const struct version *version,
                                  cairn_version_info **info, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(store->nodes);
    cairn_version_info *result = result_new(sizeof *result);
    if (result == NULL) return fail_memory(error);
    struct arena *arena = result_arena(result);
    const cairn_version_info *described =
        describe_version(arena, catalog, catalog_line(catalog, arena), version);
    if (described != NULL) *result = *described;
    cairn_status status = result_status(result, error);
    *info = result_if(status, result);
    return status;
}

cairn_status describe_last_saved(const cairn_store *store, cairn_version_info **info,
                                 cairn_error *error) {
    const struct version *version =
        catalog_find(tier_catalog(store->nodes), saver_last_id(store->saver));
    if (version == NULL) return fail(error, CAIRN_NOT_FOUND, "this handle has saved no version");
    return describe_one_version(store, version, info, error);
}

static const cairn_retention *describe_retention(struct arena *arena,
                                                 const cairn_retention *retention) {
    cairn_retention copy = retention_copy(arena, *retention);
    copy.size = sizeof copy;
    return arena_copy(arena, &copy, sizeof copy);
}

cairn_status describe_store(const cairn_store *store, cairn_store_info **info, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(store->nodes);
    cairn_store_info *result = result_new(sizeof *result);
    if (result == NULL) return fail_memory(error);
    struct arena *arena = result_arena(result);
    char id[33];
    (void)snprintf(id, sizeof id, "%016" PRIx64 "%016" PRIx64, catalog->store.high,
                   catalog->store.low);
    const cairn_retention *for_archive = handle_options(store->handle)->archive_retention;
    if (for_archive == NULL)
        for_archive = &catalog->retention[catalog->is_archive ? OWN_TIER : OTHER_TIER];
    *result = (cairn_store_info){
        .id = catalog_has_store(catalog) ? arena_string(arena, id) : NULL,
        .rank = handle_group(store->handle)->rank,
        .ranks = handle_group(store->handle)->size,
        .head = catalog->head,
        .directories = catalog->directory_count,
        .visible = tier_listed_count(store->nodes),
        .rules = arena_string(arena, handle_rules_text(store->handle, catalog)),
        .retention = describe_retention(arena, handle_retention(store->handle, catalog)),
        .archive_retention = describe_retention(arena, for_archive),
        .is_archive = catalog->is_archive,
        .bytes_read = handle_bytes_read(store->handle),
        .bytes_sent = handle_group(store->handle)->bytes_sent,
        .bytes_received = handle_group(store->handle)->bytes_received};
    cairn_status status = result_status(result, error);
    *info = result_if(status, result);
    return status;
}
