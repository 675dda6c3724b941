#include "views.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "words.h"

struct table summary_new(void) {
    struct table summary = {0};
    table_column(&summary, "", LEFT);
    table_column(&summary, "", LEFT);
    return summary;
}

struct table *add_label(struct table *summary, const char *label) {
    table_row(summary, PLAIN);
    table_cell(summary, "%s", label);
    return summary;
}

enum style style_of_version(const cairn_version_info *version) {
    if (!version->clean) return RED;
    return version->has_data ? PLAIN : DIM;
}

char *marks_of_version(const cairn_version_info *version) {
    struct builder marks;
    builder_begin(&marks);
    if (version->is_head) builder_add(&marks, ", ", "head");
    if (version->detached) builder_add(&marks, ", ", "detached");
    if (!version->clean) builder_add(&marks, ", ", "bad");
    if (version->partial) builder_add(&marks, ", ", version->thinned ? "thinned" : "partial");
    if (!version->has_data && !version->archived) {
        builder_add(&marks, ", ",
                    version->on_nodes ? "on the nodes"
                    : version->lost   ? "lost"
                                      : "pruned");
    }
    if (version->archived)
        builder_add(&marks, ", ", version->on_nodes ? "archived" : "only archived");
    for (size_t i = 0; i < version->tags.count; i++) {
        builder_add(&marks, ", ", "tag: %s", version->tags.items[i]);
    }
    return builder_end(&marks);
}

const cairn_metric *metric_of_version(const cairn_version_info *version, const char *name) {
    for (size_t i = 0; i < version->metric_count; i++) {
        if (strcmp(version->metrics[i].name, name) == 0) return &version->metrics[i];
    }
    return NULL;
}

void add_tensor_columns(struct table *table) {
    table_column(table, "DTYPE", LEFT);
    table_column(table, "SHAPE", LEFT);
    table_column(table, "SIZE", RIGHT);
    table_column(table, "MIN", ON_POINT);
    table_column(table, "MAX", ON_POINT);
    table_column(table, "NORM", ON_POINT);
    table_column(table, "", LEFT);
}

static char *marks_of_tensor(const cairn_tensor_info *tensor) {
    const cairn_statistics *statistics = tensor->statistics;
    struct builder marks;
    builder_begin(&marks);
    if (statistics != NULL && statistics->nans > 0) {
        builder_add(&marks, ", ", "%" PRIu64 " NaN", statistics->nans);
    }
    if (statistics != NULL && statistics->infinities > 0) {
        builder_add(&marks, ", ", "%" PRIu64 " infinite", statistics->infinities);
    }
    if (tensor->part_count > 0) {
        builder_add(&marks, ", ", "per-rank (%s)", as_count(tensor->part_count, "rank").text);
    } else if (tensor->shards > 1) {
        builder_add(&marks, ", ", "%s", as_count(tensor->shards, "shard").text);
    }
    if (tensor->tied_to != NULL) builder_add(&marks, ", ", "tied to %s", tensor->tied_to);
    return builder_end(&marks);
}

void add_tensor_cells(struct table *table, const cairn_tensor_info *tensor) {
    const cairn_statistics *statistics = tensor->statistics;
    table_cell(table, "%s", tensor->is_value ? "value" : cairn_dtype_name(tensor->dtype));
    table_cell(table, "%s", tensor->is_value ? "" : as_shape(tensor->ndim, tensor->shape).text);
    table_cell(table, "%s", as_bytes(tensor->bytes).text);
    if (statistics != NULL && !isnan(statistics->min)) {
        table_cell(table, "%.4g", statistics->min);
        table_cell(table, "%.4g", statistics->max);
        table_cell(table, "%.5g", statistics->norm);
    } else {
        table_skip(table, 3);
    }
    table_take(table, marks_of_tensor(tensor));
}

static int by_name_with_numbers(const void *left, const void *right) {
    const cairn_tensor_info *a = *(const cairn_tensor_info *const *)left;
    const cairn_tensor_info *b = *(const cairn_tensor_info *const *)right;
    return strverscmp(a->name, b->name);
}

void print_tensors(const cairn_listing *listing) {
    const cairn_tensor_info **tensors = must(calloc(listing->count + 1, sizeof *tensors));
    for (size_t i = 0; i < listing->count; i++) tensors[i] = listing->items[i];
    qsort(tensors, listing->count, sizeof *tensors, by_name_with_numbers);
    struct table table = {0};
    table_column(&table, "NAME", LEFT);
    add_tensor_columns(&table);
    for (size_t i = 0; i < listing->count; i++) {
        const cairn_statistics *statistics = tensors[i]->statistics;
        table_row(&table, statistics != NULL && statistics->bad ? RED : PLAIN);
        table_cell(&table, "%s", tensors[i]->name);
        add_tensor_cells(&table, tensors[i]);
    }
    table_finish(&table);
    free(tensors);
}

char *describe_retention(const cairn_retention *retention) {
    struct builder text;
    builder_begin(&text);
    if (retention != NULL && retention->keep_last > 0) {
        builder_add(&text, " ", "--keep-last %" PRIu64, retention->keep_last);
    }
    if (retention != NULL && retention->keep_every > 0) {
        builder_add(&text, " ", "--keep-every %" PRIu64, retention->keep_every);
    }
    if (retention != NULL && retention->keep_best > 0) {
        builder_add(&text, " ", "--keep-best %" PRIu64 ":%s", retention->keep_best,
                    retention->best_metric);
    }
    if (ftell(text.stream) == 0) builder_add(&text, "", "--keep-all");
    if (retention != NULL && retention->keep_full > 0) {
        builder_add(&text, " ", "--keep-full %" PRIu64, retention->keep_full);
    }
    if (retention != NULL && retention->thin_to != NULL) {
        builder_add(&text, " ", "--thin-to %s", retention->thin_to);
    }
    return builder_end(&text);
}
